from qkdnet._service.config import ManagerConfig, ServiceFolder
from qkdnet._service.serving import Listener, run_service, serve
from qkdnet_manager.api import manager_app
from qkdnet_manager.links import Links


async def start(folder: ServiceFolder) -> None:
    config = ManagerConfig.load(folder.config)
    links = Links(folder, config)
    await serve(
        [Listener(manager_app(links, config.token), config.host, config.port)],
        background=[service.watch() for service in links.services],
    )


run_service(start)
