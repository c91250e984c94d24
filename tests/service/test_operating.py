from tests.support.waiting import eventually


def test_settings_reload_and_bad_ones_leave_the_old_in_force(fake):
    def queues(most):
        return {"queues": [{"name": "a", "weight": 3, "max": {"gpu": most}}, {"name": "b"}]}

    server = fake(**queues(1)).start()
    server.submit("a", queue="a", gpu=1, count=3)
    server.submit("b", queue="b", gpu=4)
    server.until("a", "running", "pending", "pending")
    server.write("settings.yaml", queues(2))
    server.until("a", "running", "running", "pending")
    server.write("settings.yaml", queues(-1))
    eventually(lambda: "old settings stay in force" in server.log)
    assert "queues[0].max.gpu" in server.log
    a, b = server.json("queues")["queues"]
    assert (a["max"], a["used"]["gpu"], a["pending_executors"]) == ({"gpu": 2000}, 2000, 1)
    assert [(q["share"], q["fair_share"]) for q in (a, b)] == [(2 / 16, 0.75), (4 / 16, 0.25)]
    assert "75%" in server.run("queues").stdout


def test_a_drain_moves_executors_and_outlasts_a_crash(server):
    server.submit("a", gpu=8, retries=0)
    assert server.until("a", "running")[0]["node"] == "gpu-0"
    server.run("drain", "gpu-0")
    eventually(lambda: server.status("a")["executors"][0]["node"] == "gpu-1")
    server.crash()
    server.start()
    first, _ = server.until("a", "running")[0]["attempts"]
    assert (first["state"], first["reason"]) == ("preempted", "drained")
    server.submit("b", gpu=8)
    server.submit("later", cpu=1)
    server.until("later", "running")
    assert server.states("b") == ["pending"]
    server.run("uncordon", "gpu-0")
    assert server.until("b", "running")[0]["node"] == "gpu-0"
    assert "did you mean" in server.run("cordon", "gpu0", status=1).stderr


def test_a_gangs_reservations_outlast_a_crash(fake):
    server = fake(reservations={"delay": 0, "max_fraction": 1}).start()
    server.submit("a", gpu=5, count=2)
    server.submit("g", gpu=8, count=2, min=2)
    before = eventually(lambda: server.get("/v1/reservations")["reservations"])
    server.crash()
    server.start()
    assert sorted(server.get("/v1/reservations")["reservations"], key=str) == sorted(
        before, key=str
    )
    server.submit("small", gpu=1)
    server.run("kill", "a")
    server.until("g", "running", "running")
    assert server.states("small") == ["pending"]
