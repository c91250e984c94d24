from tests.support.commands import CONFIG


def test_the_route_without_a_token_takes_only_a_tiny_body(servers):
    server = servers("--backend", "fake", "--cluster", CONFIG / "cluster.yaml").start()
    nobody, code = server.client(None), server.http.post("/v1/sign-in-codes").json()["code"]
    body = f'{{"code": "{code}"}}'.encode()
    assert nobody.post("/v1/sign-in", content=body.ljust(1024)).json()["pass"]
    for content in (body.ljust(1025), iter([body, b" " * 1024])):  # With and without a length.
        refusal = nobody.post("/v1/sign-in", content=content)
        assert refusal.status_code == 413
        assert refusal.json()["message"] == "the body is over the limit of 1,024 bytes"
