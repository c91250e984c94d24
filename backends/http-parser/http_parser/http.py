"""The response parser that pymesos imports, with only the methods it calls."""

import httptools


class HttpParser:
    def __init__(self):
        self._headers, self._chunks = {}, []
        self._head_done = self._done = False
        self._parser = httptools.HttpResponseParser(self)

    # Called by httptools.

    def on_header(self, name, value):
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self):
        self._head_done = True

    def on_body(self, chunk):
        self._chunks.append(chunk)

    def on_message_complete(self):
        self._done = True

    # Called by pymesos.

    def execute(self, data, length):
        self._parser.feed_data(data)
        return length

    def get_status_code(self):
        return self._parser.get_status_code()

    def get_headers(self):
        return self._headers

    def is_headers_complete(self):
        return self._head_done

    def is_chunked(self):
        return "chunked" in self._headers.get("transfer-encoding", "").lower()

    def is_partial_body(self):
        return bool(self._chunks)

    def is_message_complete(self):
        return self._done

    def recv_body(self):
        body, self._chunks = b"".join(self._chunks), []
        return body
