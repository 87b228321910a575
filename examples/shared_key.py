"""Starts a network, and gets one key at both of its ends."""

from qkdnet.testing import local_network

with (
    local_network() as network,
    network.client("alice-app") as alice,
    network.client("bob-app") as bob,
):
    (drawn,) = alice.get_keys("bob-app", size=256)
    # Only the ID has to travel from Alice's application to Bob's.
    (fetched,) = bob.fetch_keys("alice-app", [drawn.id])
    print(
        f"Key {drawn.id} is {'the same' if fetched.value == drawn.value else 'different'} at Bob."
    )
