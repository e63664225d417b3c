import json
from contextlib import closing

from support.jupyter import conform
from support.tools import eventually

PROCESS = "/sandboxes/{sandbox}/processes/{process}"


def test_a_command_is_listed_read_and_stopped_while_its_cell_is_busy(server, kernel, sandbox):
    cell = kernel.submit(r"""print(box.run("printf '1\\r\\033[31m2\\n'; sleep 601; true").outcome)""")
    (job,) = eventually(
        lambda: [
            one for one in server.get("/sandboxes/{sandbox}/processes", sandbox=sandbox) if one["running"]
        ]
    )
    ids = {"sandbox": sandbox, "process": job["id"]}
    eventually(lambda: "└ sleep 601" in server.get(PROCESS, **ids)["tree"])
    eventually(lambda: server.get(f"{PROCESS}/output", **ids) == {"text": "2"})
    assert server.call("POST", f"{PROCESS}/stop".format(**ids), b"").status == 202
    assert kernel.finish(cell).stdout == "cancelled\n"
    assert server.get(PROCESS, **ids)["status"] == "stopped"


def test_an_answer_can_grant_a_wider_folder_which_can_be_revoked(server, kernel, sandbox, folder):
    cell, request, route = kernel.ask(f"touch {folder}/made")
    answer = {
        "answer": "session",
        "digest": request["digest"],
        "folder": request["folders"].index(str(folder.parent)),
    }
    assert server.call("POST", route, answer).status == 204
    assert "Allowed until restart" in kernel.finish_asking(cell).text
    assert (folder / "made").exists()
    assert server.call("POST", route, answer).status == 404

    (grant,) = server.get("/sandboxes/{sandbox}/grants", sandbox=sandbox)
    assert (grant["text"], grant["lasts"]) == (f"write to {folder.parent}", "until restart")
    assert server.call("DELETE", f"/sandboxes/{sandbox}/grants/{grant['id']}").status == 204
    kernel.run(f"!touch {folder}/later")
    assert not (folder / "later").exists()
    blocks = kernel.sandboxes()["notebook"]["blocks"]
    assert (blocks[0]["command"], blocks[0]["text"]) == (f"touch {folder}/later", f"create {folder}/later")


def test_a_bad_answer_is_explained_and_leaves_the_request_open(server, kernel, folder):
    cell, request, route = kernel.ask(f"touch {folder}/made")
    good = {"answer": "once", "digest": request["digest"]}
    for body, word in [
        (b"", "JSON"),
        (b"\xff{", "JSON"),
        (b'{"answer": "\xff", "digest": ""}', "JSON"),
        (b"[" * 100_000, "JSON"),
        ({"answer": "once"}, "digest"),
        (good | {"digest": "0" * 64}, "digest"),
        (good | {"answer": "yes"}, "once, session"),
        (good | {"answer": "once" * 10_000}, "length"),
        (good | {"answer": True}, "answer"),
        (good | {"folder": "/"}, "folder"),
        (good | {"folder": -1}, "folder"),
        (good | {"folder": 99}, "folder"),
        (good | {"answer": "deny", "folder": 0}, "folder"),
        (good | {"target": "/"}, "target"),
    ]:
        reply = server.call("POST", route, body)
        assert (reply.status, word in reply.body["message"]) == (400, True), reply.body
    assert server.call("POST", route, good | {"answer": "deny"}).status == 204
    assert "Denied" in kernel.finish_asking(cell).text
    assert not (folder / "made").exists()


def test_bad_ids_get_a_message(server, sandbox):
    for id in ("0", "..%2F..", "%00", "%25s%3Cb%3E", "%E2%98%83", "9" * 20_000, sandbox[:-1] + "x"):
        for method, route in [
            ("GET", f"/sandboxes/{id}/processes"),
            ("GET", f"/sandboxes/{sandbox}/processes/{id}"),
            ("GET", f"/sandboxes/{sandbox}/processes/{id}/output"),
            ("POST", f"/sandboxes/{sandbox}/processes/{id}/stop"),
            ("POST", f"/sandboxes/{sandbox}/approvals/{id}"),
            ("DELETE", f"/sandboxes/{sandbox}/grants/{id}"),
        ]:
            reply = server.call(
                method, route, {"answer": "deny", "digest": "0"} if method == "POST" else None
            )
            assert (reply.status, "no " in reply.body["message"].lower()) == (404, True), route
    assert server.call("GET", "/sandboxes/%FF/processes").status == 400


def test_a_sandbox_may_have_any_name_and_a_command_any_bytes(server, kernel):
    kernel.do(
        r"""other = sandbox_kernel.Sandbox.temporary(id="a/b?<i>"); other.run(["echo", "\x1b\udcff"]);"""
    )
    (job,) = server.get("/sandboxes/{sandbox}/processes", sandbox=kernel.sandboxes()["a/b?<i>"]["id"])
    assert job["command"] == r"echo '\x1b\udcff'"
    kernel.do("other.close()")
    assert list(kernel.sandboxes()) == ["notebook"]


def changes_until(events, condition):
    seen = []
    while not (seen and condition(seen[-1])):
        seen.append(conform(json.loads(events.recv()), {"$ref": "#/components/schemas/Change"}))
    return seen


def test_the_websocket_sends_changes_and_measures_only_while_watched(server, kernel):
    with closing(server.events()) as events:
        seen = changes_until(events, lambda change: change.get("sandboxes"))
        kernel.do("job = box.spawn('sleep 602')")
        seen += changes_until(events, lambda change: change.get("sandboxes", [{}])[0].get("running") == 1)
        assert not any("processes" in change or "gauges" in change for change in seen)

        events.send(json.dumps({"watch": True}))
        seen = changes_until(events, lambda change: "processes" in change)
        assert [row["command"] for row in seen[-1]["processes"]["changed"]] == ["true", "sleep 602"]
        seen = changes_until(events, lambda change: "processes" in change)
        assert [row["command"] for row in seen[-1]["processes"]["changed"]] == ["sleep 602"]
        changes_until(events, lambda change: "gauges" in change)

        events.send(json.dumps({"watch": False}))
        kernel.do("%sandbox allow host example.com")
        changes_until(events, lambda change: change.get("sandboxes", [{}])[0].get("grants"))
        events.send(json.dumps({"watch": True}))
        seen = changes_until(events, lambda change: "processes" in change)
        assert seen[-1]["processes"]["removed"] == []

        kernel.do("%unload_ext sandbox_kernel")
        changes_until(events, lambda change: len(change.get("processes", {}).get("removed", [])) == 2)
        events.send("[")
        while (frame := events.recv_frame()).opcode != 8:
            pass
        assert int.from_bytes(frame.data[:2]) == 1003


def test_a_long_block_is_clipped(kernel, folder):
    wanted = f"write:{folder}" + "/long" * 600
    kernel.do("reader = box.child(policy=sandbox_kernel.Policy(mode='read-only'))")
    kernel.do(f"reader.tools().run_command('true', request_access=[{wanted!r}], reason='r')")
    (block,) = [block for one in kernel.sandboxes().values() for block in one["blocks"]]
    assert "/long/long" in block["text"] and "…" in block["text"]
    assert "/long" * 250 not in json.dumps(block)


def test_a_grant_is_not_listed_under_a_child_that_inherits_it(kernel, folder):
    kernel.do(f"%sandbox allow write {folder}\nchild = box.child()\nchild.run('true')")
    counts = {name: len(one["grants"]) for name, one in kernel.sandboxes().items()}
    assert (counts.pop("notebook"), list(counts.values())) == (1, [0])
