import gc

gc.disable()  # until `run_service`: imports make much, and free little

from qkdnet_lab.experiments.archive import Archive
from qkdnet_lab.experiments.runner import Runner
from qkdnet_manager.api import manager_app
from qkdnet_manager.demonstration import Demonstration
from qkdnet_manager.links import Links
from qkdnet_manager.token import Token
from qkdnet_service.config import ManagerConfig, ServiceFolder
from qkdnet_service.serving import Listener, run_service, serve
from qkdnet_service.tls.revocations import stop_when_renewed


async def start(folder: ServiceFolder) -> None:
    config = ManagerConfig.load(folder.config)
    renewal = stop_when_renewed(folder)
    links = Links(folder, config)
    links.views()  # so that a damaged history ends the start, and not each later request
    demonstration = Demonstration(folder, lambda: links.config.node_urls)
    runner = Runner(links, demonstration.sae, Archive(folder.path / "experiments.db"))
    app = manager_app(links, runner, demonstration, Token(folder, config))
    await serve(
        [Listener(app, config.host, config.port)],
        background=[renewal, links.run()],
    )


run_service("manager", start)
