import hashlib
import json
import os
import random
import subprocess
import sys
import zipfile

import pytest

from support.servers import Certificate, ProxyUnderTest, UpstreamProxy, WebServer

DATA = random.Random(1).randbytes(3_000_000)
FETCH = "import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1]).read())"


@pytest.fixture
def proxy(caplog):
    with ProxyUnderTest() as proxy:
        yield proxy
    assert caplog.get_records("call") == []


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate.make(tmp_path_factory.mktemp("tls"))


@pytest.fixture(params=["http", "https"])
def site(request, tmp_path, certificate):
    folder = tmp_path / "site"
    folder.mkdir()
    (folder / "data").write_bytes(DATA)
    with WebServer(folder, certificate if request.param == "https" else None) as server:
        server.folder, server.url = folder, f"{request.param}://files.test:{server.port}"
        yield server


@pytest.fixture
def run(proxy, tmp_path, certificate):
    def run(*command, via=proxy.url, check=True):
        trust = dict.fromkeys(
            ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"], certificate.path
        )
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "http_proxy": via, "https_proxy": via}
        env |= trust | {"GIT_CONFIG_NOSYSTEM": "1", "PIP_CONFIG_FILE": os.devnull}
        result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True)
        assert result.returncode == 0 or not check, result.stderr
        return result

    return run


@pytest.mark.parametrize("client", ["curl", "wget", "urllib"])
def test_downloads(client, run, site, proxy, certificate):
    command = {
        "curl": ["curl", "-fsS"],
        "wget": ["wget", "--no-config", "-O-", f"--ca-certificate={certificate.path}"],
        "urllib": [sys.executable, "-c", FETCH],
    }[client]
    assert run(*command, f"{site.url}/data").stdout == DATA
    assert proxy.gate.permitted == proxy.gate.resolved == [("files.test", site.port)]


def test_curl_downloads_over_socks(run, site, proxy):
    assert run("curl", "-fsS", f"{site.url}/data", via=f"socks5h://127.0.0.1:{proxy.port}").stdout == DATA


@pytest.mark.parametrize("header", ["Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"])
def test_curl_uploads(header, run, site):
    result = run("curl", "-fvsS", "-H", header, "--data-binary", "@site/data", site.url)
    assert json.loads(result.stdout) == {"bytes": len(DATA), "sha256": hashlib.sha256(DATA).hexdigest()}
    assert (b"< HTTP/1.1 100 Continue" in result.stderr) == (header != "Expect:")


def test_a_refusal_fails_the_client_before_any_look_up(run, site, proxy):
    result = run("curl", "-fsS", site.url.replace("files", "denied"), check=False)
    assert result.returncode != 0 and b"403" in result.stderr
    assert (proxy.gate.resolved, site.connections) == ([], 0)


def test_git_clones(run, site, tmp_path):
    git = ["git", "-C", "site", "-c", "user.name=Test", "-c", "user.email=test@example.test"]
    for step in ("init", "add data", "commit -m data", "update-server-info"):
        run(*git, *step.split())
    run("git", "clone", f"{site.url}/.git", "copy")
    assert (tmp_path / "copy/data").read_bytes() == DATA


def test_pip_installs(run, site, tmp_path):
    (site.folder / "tiny").mkdir()
    with zipfile.ZipFile(site.folder / "tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "answer = 42")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    trust = ["--trusted-host", "files.test"] if site.url.startswith("http:") else []
    options = ["--disable-pip-version-check", "--target", "lib", "--index-url", site.url, *trust]
    run(sys.executable, "-m", "pip", "install", *options, "tiny")
    assert (tmp_path / "lib/tiny.py").read_text() == "answer = 42"


@pytest.mark.parametrize("scheme", ["http", "https", "socks5", "socks5h"])
def test_downloads_through_the_machines_proxy(scheme, run, site, proxy, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", certificate.path)
    with UpstreamProxy(("me", "p@ss/:"), certificate if scheme == "https" else None) as upstream:
        proxy.gate.upstream = {"ALL_PROXY": f"{scheme}://me:p%40ss%2F:@127.0.0.1:{upstream.port}"}
        assert run("curl", "-fsS", f"{site.url}/data").stdout == DATA
    asked = f"GET {site.url}/data" if site.url.startswith("http:") else f"CONNECT files.test:{site.port}"
    socks = {"socks5": f"SOCKS 127.0.0.1:{site.port}", "socks5h": f"SOCKS files.test:{site.port}"}
    assert upstream.targets == [socks.get(scheme, asked)]
    assert "Proxy-Authorization" not in site.requests[0][2]
