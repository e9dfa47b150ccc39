"""GitHub's documented rate limits for one installation or user."""

import time
from collections import deque

HOUR = 3600
CALLS_AN_HOUR, POINTS_A_MINUTE = 5000, 900
# For each span of seconds, the requests that may create content. An edit is taken for one.
WRITES = {60: 80, HOUR: 500}


class Limits:
    def __init__(self):
        self.used, self.reset = 0, 0
        self.counted = self.refused = 0
        self._points, self._writes = deque(), deque()

    def refusal(self, is_write):
        """The message of a 403 and its headers, if a limit has been reached."""
        now = time.time()
        if now >= self.reset:
            self.used, self.reset = 0, int(now) + HOUR
        for log, span in ((self._points, 60), (self._writes, HOUR)):
            while log and log[0] <= now - span:
                log.popleft()
        too_many = (sum(at > now - span for at in self._writes) >= n for span, n in WRITES.items())
        if self.used >= CALLS_AN_HOUR:
            self.refused += 1
            return "API rate limit exceeded", self.headers()
        if len(self._points) >= POINTS_A_MINUTE or (is_write and any(too_many)):
            self.refused += 1
            return "You have exceeded a secondary rate limit", {"Retry-After": "60"}
        self._points += [now] * (5 if is_write else 1)
        self._writes += [now] * is_write
        return None

    def count(self):
        self.used, self.counted = self.used + 1, self.counted + 1

    def headers(self):
        left = max(CALLS_AN_HOUR - self.used, 0)
        figures = {"Limit": CALLS_AN_HOUR, "Remaining": left, "Reset": self.reset}
        return {f"X-RateLimit-{name}": str(value) for name, value in figures.items()}
