from support.workspace import routing_case


def test_an_extension_that_calls_exit_does_not_pass_the_gate(ws):
    router = "import ctypes\ndef route(message):\n    ctypes.CDLL(None).exit(0)\n"
    ws.routed([], router, [routing_case("a", "taxi", ["transport"])])
    assert ws.spawn("run", code=None).code == 2
