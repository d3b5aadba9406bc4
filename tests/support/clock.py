from tracebell.clock import SECOND

NOW = 1_786_019_400 * SECOND  # 2026-08-06T12:30:00Z


class FakeClock:
    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, nanoseconds):
        self.now += nanoseconds
