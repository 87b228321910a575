"""What a link's sender makes of its traffic: a price for routing, and which half needs stock."""

from qkdnet_kms.pool import Half, Pool
from qkdnet_node.links.shifting import LEAST_SHIFT_BYTES, MOST_SHIFT_BYTES
from qkdnet_node.mesh.messages import MOST_PRESSURE, Congestion

# Use beyond this share of a round's key counts as a debt. It is under 1, or a link that is drained
# as fast as it is filled would seem at ease (a virtual queue: Gibbens and Kelly 1999).
_EASY_SHARE = 0.95
_ROUNDS_A_STEP = 0.5  # of debt, for each step of pressure
_SECONDS_KEPT = 20.0
_DEBT_FOR_RUNNING_DRY = 0.5  # its use then says too little of what was wanted


class Traffic:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._halves: tuple[Half, Half] | None = None  # at the last look
        self._kept = [(0, 0.0), (0, 0.0)]  # what each end keeps for its own use, and until when
        self._used = self._made = 0  # since the last round that made key
        self._debt = 0.0  # in rounds
        self.congestion = Congestion()

    def count_round(self, net_bits: int) -> None:
        self._made = min(max(0, net_bits), self._pool.limits.pool_max_bits) // 8

    def look(self) -> int:
        """After a sync. Returns the bytes to move to the sender's half, or if negative from it."""
        halves, made = self._pool.halves(), self._made
        pairs = zip(self._halves or halves, halves, strict=True)
        use = [max(0, later.issued - earlier.issued) for earlier, later in pairs]
        now = self._pool.runtime.monotonic()
        for end, used in enumerate(use):
            if used or now > self._kept[end][1]:
                self._kept[end] = 2 * used, now + _SECONDS_KEPT
        self._used += sum(use)
        if made:
            self._settle_round(made, left_over=sum(half.stock for half in halves) - made)
        self._halves = halves
        return self._shift(halves, 0, use[0], made) or -self._shift(halves, 1, use[1], made)

    def count_shift(self, to_sender: int) -> None:
        """Its giver has issued it, but not to an application."""
        if self._halves:
            own, peers = self._halves
            self._halves = (
                own._replace(issued=own.issued + max(0, -to_sender)),
                peers._replace(issued=peers.issued + max(0, to_sender)),
            )

    def _settle_round(self, made: int, left_over: int) -> None:
        debt = self._debt + self._used / made - _EASY_SHARE
        if left_over < made / 4 and self._used > 3 * made / 4:
            debt += _DEBT_FOR_RUNNING_DRY
        self._debt = min(max(0.0, debt), (MOST_PRESSURE + 0.9) * _ROUNDS_A_STEP)
        self._used = self._made = 0
        pressure = int(self._debt / _ROUNDS_A_STEP)
        kept = min(1 << made.bit_length() - 1, self._pool.issuer.capacity // 2)
        self.congestion = Congestion(pressure, kept * bool(pressure))

    def _shift(self, halves: tuple[Half, Half], taker: int, used: int, made: int) -> int:
        """Towards an end that is about to run out, from what the other does not need."""
        short, other = halves[taker], halves[1 - taker]
        spare = other.stock - max(other.unmet, self._kept[1 - taker][0])
        unmet = short.unmet if short.unmet <= short.stock + spare else 0
        # While rounds make key, they fill the emptier half by themselves.
        if short.stock >= max(unmet, 2 * used) or spare <= 2 * made:
            return 0
        room = self._pool.issuer.capacity - short.stock
        size = min(max(7 * spare // 8, unmet - short.stock), room, MOST_SHIFT_BYTES)
        return size if size >= LEAST_SHIFT_BYTES else 0
