"""A digital link with an airtime of its own."""

import airloom


class Slow(airloom.DigitalLink):
    def airtime(self, uploads, transfers, bits, limit_s):
        return super().airtime(uploads, transfers, 2 * bits, limit_s)
