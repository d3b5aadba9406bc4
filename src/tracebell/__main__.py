from tracebell.cli.main import app

app(prog_name="tracebell")
