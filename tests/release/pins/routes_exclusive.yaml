GET /v1/declines:
  status: 200
  body:
    declines:
    - node: str
      reason: str
      count: int
      last: float
      refused_until: float|null
      application: null|str
GET /v1/applications/limited/explain:
  status: 200
  body:
    application: str
    queue: str
    state: str
    waiting:
    - group: str
      count: int
      waited: float
      summary: str
      obstacles: [{reason: str, subject: str, nodes: int}]
      queue_limit: str
      place: int
      in_line: int
      gang_missing: {}
      nearest: [{node: str, lacks: {}, hindrance: 'null'}]
      reserved: []
      suggestions: [{change: str, nodes: int}]
      start: {text: str, seconds: 'null', never: bool}
    backing_off: int
    declined: {queue-limit: int, too-small: int}
    preempts: []
    room_age: {seconds: float, never_offered: int}
    placements: 'null'
    text: str
forbidden:
  status: 403
  body: {status_code: int, message: str, description: str, field: 'null'}
too large:
  status: 413
  body: {status_code: int, message: str, description: str, field: 'null'}
