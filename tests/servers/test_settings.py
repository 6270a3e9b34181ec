"""The settings that Prefect and the network's libraries read are honoured."""

import json
import os
import select
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from calibrant.config import make_config
from calibrant.errors import InputError
from calibrant.monitoring.messages import post
from calibrant.servers.faults import users_cause
from calibrant.servers.prefect_server import given_prefect_api, named_prefect_api
from calibrant.servers.processes import HOST, claim_port, running
from calibrant.workspace.environment import prepare_environment
from samples import metrics_of
from services import BIN, fresh_environment, webhook_server

SOURCES = {
    ".env": "export PREFECT_API_URL='{}'",
    "prefect.toml": "[api]\nurl = '{}'",
    "pyproject.toml": "[tool.prefect]\napi.url = '{}'",
    "profiles.toml": "active = 'team'\n[profiles.team]\nPREFECT_API_URL = '{}'",
}


@pytest.mark.parametrize("first", range(len(SOURCES)))
def test_a_server_is_found_where_prefect_finds_it(first):
    from prefect.settings import Settings

    del os.environ["PREFECT_API_URL"]
    os.environ["PREFECT_HOME"] = str(Path.cwd())
    for name, text in list(SOURCES.items())[first:]:
        Path(name).write_text(text.format(f"http://{HOST}/{name}"))
    assert named_prefect_api()[0] == Settings().api.url == f"http://{HOST}/{list(SOURCES)[first]}"


def test_only_a_variable_insists_on_a_server_of_this_machine():
    os.environ["PREFECT_API_URL"] = absent = f"http://me:s3cret@{HOST}:{claim_port()}/api"
    with pytest.raises(InputError, match=f"No Prefect server answers at http://{HOST}"):
        given_prefect_api()
    del os.environ["PREFECT_API_URL"]
    Path(".env").write_text(f"PREFECT_API_URL={absent}")
    assert given_prefect_api() is None


def test_an_empty_variable_outranks_a_teams_server(prefect):
    Path(".env").write_text(f"PREFECT_API_URL={os.environ.pop('PREFECT_API_URL')}")
    assert given_prefect_api() == prefect
    os.environ["PREFECT_API_URL"] = ""
    assert given_prefect_api() is None


@pytest.mark.xdist_group("proxy")
def test_two_jobs_started_together_in_a_new_folder_finish_and_send_a_proxy_nothing(write_config):
    write_config({"models": "logistic"})
    with socket.create_server((HOST, 0)) as proxy:
        address = f"{HOST}:{proxy.getsockname()[1]}"
        kept = {k: v for k, v in fresh_environment().items() if not k.lower().endswith("_proxy")}
        proxies = {"HTTP_PROXY": f"http://{address}", "ALL_PROXY": f"socks5://{address}"}
        command = [BIN / "calibrant", "run", "--json"]
        both = [subprocess.Popen(command, env=kept | proxies, stdout=subprocess.PIPE) for _ in "ab"]
        summaries = [json.loads(process.communicate(timeout=300)[0]) for process in both]
        assert not select.select([proxy], [], [], 0)[0], "something came to the proxy"
    assert {each["alias"] for each in summaries} == {"champion", "challenger"}
    assert metrics_of(summaries[0]) == metrics_of(summaries[1])


def only_proxies(**variables):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(variables)


@pytest.mark.parametrize(("given", "kept"), [("*", "*"), (".lan", ".lan,127.0.0.1,localhost")])
def test_the_users_exceptions_from_the_proxy_are_kept(given, kept):
    only_proxies(https_proxy=f"{HOST}:{claim_port()}", NO_PROXY=given)
    prepare_environment()
    prepare_environment()
    assert os.environ["NO_PROXY"] == kept


@pytest.mark.parametrize(("name", "scheme"), [("http_proxy", ""), ("ALL_PROXY", "http://")])
def test_an_alert_goes_through_the_proxy(name, scheme):
    with webhook_server(200) as (proxy, relayed), webhook_server(200) as (address, direct):
        only_proxies(**{name: scheme + httpx.URL(proxy).netloc.decode()})
        assert post(address, "Drift") == (200, None)
    assert (relayed, direct) == ([{"text": "Drift"}], [])


@pytest.mark.parametrize(
    "cron",
    [
        *(
            "@daily",
            "@reboot",
            "0 2 L * *",
            "0 2 LW * *",
            "0 2 15W * *",
            "0 2 * * L5",
            "0 2 * * 5L",
        ),
        *(
            "0 2 ? * WED",
            "0 2 * MAR FRI-MON",
            "0 2 * * 1#2",
            "R 2 * * *",
            "H 2 * * *",
            "61 * * * *",
        ),
    ],
)
def test_a_schedule_is_taken_if_prefect_takes_it(cron):
    from prefect.client.schemas.schedules import CronSchedule

    try:
        CronSchedule(cron=cron)
    except ValueError:
        with pytest.raises(InputError, match="no cron schedule that Prefect can run"):
            make_config(None, {"monitor.cron": cron})
    else:
        assert make_config(None, {"monitor.cron": cron}).monitor.cron == cron


@pytest.mark.parametrize(("cron", "cause"), [("0 0 2 * * *", "five"), ("0 2 31 2 *", "can run")])
def test_a_schedule_that_would_surprise_is_refused(cron, cause):
    with pytest.raises(InputError, match=cause):
        make_config(None, {"monitor.cron": cron})


def test_a_configs_path_may_end_in_a_line_break():
    Path("pasted.yaml").write_text("name: loans")
    assert make_config("pasted.yaml\r\n").name == "loans"


def cause_of(call):
    try:
        call()
    except Exception as error:
        return users_cause(error)


def test_prefects_faults_become_one_line():
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.settings import Settings, temporary_settings

    def create_flow(address):
        with SyncPrefectClient(address) as client:
            client.create_flow_from_name("calibrate")

    with temporary_settings({"client.csrf_support_enabled": False, "client.max_retries": 0}):
        with webhook_server(401) as (address, _):
            assert "PREFECT_API_AUTH_STRING" in cause_of(lambda: create_flow(address))
        assert "stopped answering" in cause_of(lambda: create_flow(address))
    os.environ["PREFECT_API_REQUEST_TIMEOUT"] = "soon"
    assert "refuses its setting" in cause_of(Settings)
    assert cause_of(lambda: 1 / 0) is None


def test_a_damaged_prefect_database_is_named_with_the_remedy():
    Path("prefect.db").write_text("This is no database. " * 100)
    arguments = ["calibrant.servers.prefect_api", str(claim_port())]
    with (
        running("prefect", arguments, {"PREFECT_HOME": ".", "PREFECT_UI_ENABLED": "0"}) as server,
        pytest.raises(InputError, match=r"^.*not a database.*delete \.calibrant/prefect\.$"),
    ):
        server.wait_until(lambda: False)


def test_a_bug_of_ours_while_a_refusal_is_handled_is_not_the_users_fault():
    bug, wrapped = IndexError(), RuntimeError()
    bug.__context__ = wrapped.__cause__ = InputError("No such column.")
    assert users_cause(bug) is None and users_cause(wrapped) == "No such column."
