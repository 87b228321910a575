"""Two real nodes, with a relay on their classical channel that loses requests and replies."""

import asyncio
import contextlib
import json
import random
import threading

from harness import LocalNetwork, eventually, free_port, two_nodes


class LossyRelay:
    """Cuts a connection in place of passing on one of its chunks, with probability `loss`."""

    def __init__(self, target_port):
        self.port, self.loss, self.cuts = free_port(), 0.0, 0
        self._target, self._chance = target_port, random.Random(1)
        threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True).start()

    async def _serve(self):
        server = await asyncio.start_server(self._relay, "127.0.0.1", self.port)
        await server.serve_forever()

    async def _relay(self, near_reader, near_writer):
        with contextlib.closing(near_writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(
                self._pump(near_reader, far_writer), self._pump(far_reader, near_writer)
            )

    async def _pump(self, reader, writer):
        with contextlib.closing(writer):
            while chunk := await reader.read(1 << 20):
                if self._chance.random() < self.loss:
                    self.cuts += 1
                    return
                writer.write(chunk)


def test_the_pools_stay_equal_whichever_messages_are_lost(tmp_path):
    # A noiseless link has few messages, so losses often hit the last of a round and the reports.
    quiet = two_nodes(pace="manual", device={"preset": "ideal"}, auth="wegman-carter")
    with LocalNetwork(tmp_path, quiet) as network:
        relay = LossyRelay(network.config("nodes/bob")["classical_port"])
        config = network.config("nodes/alice")
        config["peers"]["bob"]["classical_url"] = f"http://127.0.0.1:{relay.port}"
        (network.state / "nodes/alice/service.json").write_text(json.dumps(config))
        alice = network.services()["alice"]
        alice.kill()
        eventually(lambda: network.services().get("alice", alice) != alice and network.stock() == 0)

        relay.loss = 0.03
        records = [network.exchange() for _ in range(120)]
        relay.loss = 0.0
        records.append(network.exchange())
        assert {record["outcome"] for record in records} == {"key", "aborted"}
        assert not any("authentication" in (record["reason"] or "") for record in records)

        stored = sum(record["stored_bits"] for record in records)
        assert [pool["deposited_bits"] for pool in network.link()["pools"].values()] == [stored] * 2
        for pair in (("alice-app", "bob-app"), ("bob-app", "alice-app")):
            drawn = network.draw(*pair, number=network.stock(*pair))
            assert network.fetch(drawn, *pair) == drawn
