import gc

gc.disable()  # until `run_service`: imports make much, and free little

import logging

from qkdnet._service.config import ChannelConfig, ServiceFolder
from qkdnet._service.control import LinkSettings
from qkdnet._service.revocations import revocations_in, stop_when_renewed
from qkdnet._service.serving import Listener, run_service, serve
from qkdnet_channel.app import channel_app


async def start(folder: ServiceFolder) -> None:
    logging.getLogger("qiskit").setLevel(logging.WARNING)
    config = ChannelConfig.load(folder.config)
    app = channel_app(LinkSettings(folder))
    app.state.revocations = lambda: revocations_in(folder)
    await serve([Listener(app, config.host, config.port, folder)], [stop_when_renewed(folder)])


run_service("channel", start)
