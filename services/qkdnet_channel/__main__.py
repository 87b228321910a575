import logging

from qkdnet._service.config import ChannelConfig, ServiceFolder
from qkdnet._service.control import LinkSettings
from qkdnet._service.serving import Listener, run_service, serve
from qkdnet_channel.app import channel_app


async def start(folder: ServiceFolder) -> None:
    logging.getLogger("qiskit").setLevel(logging.WARNING)
    config = ChannelConfig.load(folder.config)
    await serve([Listener(channel_app(LinkSettings(folder)), config.host, config.port, folder)])


run_service("channel", start)
