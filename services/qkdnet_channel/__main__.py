import gc

gc.disable()  # until `run_service`: imports make much, and free little

import logging

from qkdnet_channel.app import channel_app
from qkdnet_channel.channel import Channel
from qkdnet_service.config import ChannelConfig, ServiceFolder
from qkdnet_service.host import HOST
from qkdnet_service.serving import Listener, run_service, serve
from qkdnet_service.tls.gates import CertificateGate
from qkdnet_service.tls.revocations import revocations_in, stop_when_renewed


async def start(folder: ServiceFolder) -> None:
    logging.getLogger("qiskit").setLevel(logging.WARNING)
    config = ChannelConfig.load(folder.config)
    app = channel_app(Channel(folder, HOST))
    app.state.revocations = lambda: revocations_in(folder)
    await serve(
        [Listener(app, config.host, config.port, CertificateGate(folder))],
        [stop_when_renewed(folder)],
    )


run_service("channel", start)
