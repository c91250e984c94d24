"""Links that open the dashboard. They never hold a token, since they get printed and pasted."""

import hmac
import secrets
import time
from collections import deque

_CODE_LASTS = 900.0
_MOST_CODES = 100


class SignIn:
    """A code soon expires. Until then it buys a pass that only reads, and ends with the process."""

    def __init__(self) -> None:
        self._pass = secrets.token_urlsafe(32)
        self._codes: deque[tuple[bytes, float]] = deque(maxlen=_MOST_CODES)

    def new_code(self) -> str:
        code = secrets.token_urlsafe(16)
        self._codes.append((code.encode(), time.monotonic() + _CODE_LASTS))
        return code

    def pass_for(self, code: str) -> str | None:
        given, now = code.encode(), time.monotonic()
        valid = [
            hmac.compare_digest(known, given) and now < end for known, end in list(self._codes)
        ]
        return self._pass if any(valid) else None

    def is_pass(self, token: str) -> bool:
        return hmac.compare_digest(self._pass.encode(), token.encode())
