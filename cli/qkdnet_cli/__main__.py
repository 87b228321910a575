from qkdnet_cli.main import app

app(prog_name="qkdnet")
