"""What an operator asks of a set of flows. `room` is each row's bits a second."""

import math

import numpy as np

from qkdnet_lab.capacity.flows import Flags, Flows, Programme, Solution
from qkdnet_lab.capacity.paths import Floats

_SLIGHT = 1e-6
_MOST_FAIR_STEPS = 1000


def headroom(flows: Flows, wanted: Flags, room: Floats, guess: float) -> tuple[float, Solution]:
    """The maximum concurrent flow (Shahrokhi and Matula 1990), with its use of each row.

    The solver's tolerances are absolute, so it works in units of a `guess` at the answer.
    """
    served = guess * wanted
    solution = flows.solve(Programme(served, room=0 * room, room_by_t=room))
    if solution.t <= 0:
        return math.inf, solution
    if not 1e-2 < solution.t < 1e2:
        return headroom(flows, wanted, room, guess / solution.t)
    solution.use /= solution.t
    return guess / solution.t, solution


def fair_shares(flows: Flows, wanted: Flags, room: Floats) -> Floats:
    """All shares rise together, and each stops when its paths are full or it is met."""
    shares, is_rising = np.zeros(len(wanted)), wanted.copy()
    for _ in range(_MOST_FAIR_STEPS):
        if not is_rising.any():
            break
        # Those that have stopped leave a hair of room, or rounding could make it infeasible.
        step = Programme(
            shares * ~is_rising * (1 - _SLIGHT), room, 1.0 * is_rising, cost=-1, most_t=1
        )
        solution = flows.solve(step)
        shares[is_rising] = solution.t
        prices = solution.commodity_prices * is_rising
        is_rising &= (solution.t < 1 - _SLIGHT) & (prices < _SLIGHT * prices.max())
    return np.where(shares > 1 - _SLIGHT, 1.0, shares)


def thriftiest(flows: Flows, shares: Floats, room: Floats) -> Solution:
    """The routes that spend the least key."""
    total = sum(each.rate for each in flows.commodities) * shares.max()
    return flows.solve(Programme(shares * (1 - _SLIGHT), room, hop_cost=1e3 / (total or 1)))


def always_full(flows: Flows, shares: Floats, room: Floats, use: Floats) -> Flags:
    """The rows that no routing of these shares can relieve. `use` is that of any one routing."""
    proven, suspects = np.zeros(len(room), bool), (room > 0) & (use > room * (1 - 100 * _SLIGHT))
    while suspects.any():
        relief = Programme(
            shares * (1 - _SLIGHT), room, room_by_t=-room * suspects, cost=-1, most_t=1
        )
        solution = flows.solve(relief)
        if solution.t > 1000 * _SLIGHT:
            break
        prices = solution.row_prices * room * suspects
        is_full = suspects & (prices >= _SLIGHT * prices.max())
        proven, suspects = proven | is_full, suspects & ~is_full
    return proven


def seconds_on_stock(flows: Flows, wanted: Flags, room: Floats, stock: Floats) -> float:
    """For how long all is met, if each row may also spend its stock. The routes may be any."""
    guess = stock.max() / sum(each.rate for each in flows.commodities)
    solution = flows.solve(Programme(1.0 * wanted, room, room_by_t=stock / guess))
    return guess / solution.t if solution.t > 0 else math.inf
