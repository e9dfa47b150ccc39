import base64
import hashlib
import hmac
import json
import time
from urllib.parse import urlencode

import pytest

from ci_bot.core.config.service import Settings
from ci_bot.forges.events import EventKind
from ci_bot.service.receiver import create_app
from ci_bot.service.store.tasks import Task, Tasks
from tests.support.data import outside_data

SECRET = "It's a Secret to Everybody"
LOGIN = {"token": "t", "webhook_secret": SECRET}
OPENED = {
    "action": "opened",
    "repository": {"full_name": "team/fleet"},
    "pull_request": {"number": 7, "head": {"sha": "a" * 40}, "title": "Not an id"},
}
UPDATED = {
    "object_kind": "merge_request",
    "project": {"path_with_namespace": "team/fleet"},
    "object_attributes": {"iid": 7, "action": "update"},
}
# What each sample must become: (kind, repository, number or branch), or None to be ignored.
HELLO, ATLANTIS = "Codertocat/Hello-World", "alice/atlantis-example"
SAMPLES = {
    "github/pr-opened": ("pull_request", "look", HELLO, 2),
    "github/pr-new-commit": ("pull_request", "look", HELLO, 2),
    "github/pr-ready-for-review": ("pull_request", "look", HELLO, 2),
    "github/pr-closed": ("pull_request", "look", HELLO, 2),
    "github/pr-merged.derived": ("pull_request", "look", HELLO, 2),
    "github/pr-title-edit": ("pull_request",),
    "github/pr-retarget": ("pull_request", "look", "company-company/acme-rest-api-framework", 88),
    "github/pr-from-fork": ("pull_request", "look", "example-org/example-repo", 4418),
    "github/comment": ("issue_comment", "command", "example-org/hello-world", 1418),
    "github/review-comment": ("pull_request_review_comment",),
    "github/thread-reply.derived": ("pull_request_review_comment", "command", HELLO, 2),
    "github/push-main": ("push", "push", HELLO, "master"),
    "github/check-run-rerequested": ("check_run", "rerun", "github/hello-world", "d6fde92"),
    "github/check-suite-rerequested": ("check_suite", "rerun", HELLO, "ec26c3e"),
    "github/merge-group": ("merge_group", "queue", "octo-org/octo-repo", 104),
    "gitlab/mr-opened": ("Merge Request Hook", "look", "flightjs/flight-management", 16),
    "gitlab/mr-opened-subgroup": (
        "Merge Request Hook",
        "look",
        "alice-test/subgroup/sub-subgroup/atlantis-example",
        2,
    ),
    "gitlab/mr-new-commit": ("Merge Request Hook", "look", ATLANTIS, 3),
    "gitlab/mr-title-edit": ("Merge Request Hook", "look", ATLANTIS, 3),
    "gitlab/mr-retarget": ("Merge Request Hook", "look", ATLANTIS, 3),
    "gitlab/mr-ready": ("Merge Request Hook", "look", "alice/test", 3),
    "gitlab/mr-closed-from-fork": ("Merge Request Hook", "look", "example-org/hello-world", 19),
    "gitlab/mr-merged": ("Merge Request Hook", "look", "gitlab-org/hello-world", 1),
    "gitlab/comment": ("Note Hook",),
    "gitlab/diff-comment": ("Note Hook",),
    "gitlab/thread-reply.derived": ("Note Hook", "command", "gitlab-org/hello-world", 1),
    "gitlab/push-main": ("Push Hook", "push", "gitlab-org/hello-world", "master"),
}


@pytest.fixture
def client(valkey, valkey_url):
    def client(**settings):
        usual = {"redis_url": valkey_url, "github": LOGIN, "gitlab": LOGIN, "refresh_delay": 0}
        return create_app(Settings.model_validate(usual | settings)).test_client()

    return client


def send(client, payload, forge="github", event="pull_request", secret=SECRET, **headers):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    proofs = {
        "github": {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={digest}"},
        "gitlab": {"X-Gitlab-Event": event, "X-Gitlab-Token": secret},
        "gitea": {"X-Gitea-Event": event, "X-Gitea-Signature": digest},
    }
    more = {name.replace("_", "-"): value for name, value in headers.items()}
    return client.post(f"/webhooks/{forge}", data=body, headers=proofs[forge] | more)


def queued(valkey):
    jobs = [job for queue in Tasks(valkey).queues for job in queue.jobs]
    return [Task.model_validate(job.args[0]).event for job in jobs]


def test_every_sample_payload_is_read(client, valkey):
    folder, app = outside_data("TEST_FORGE_PAYLOADS"), client(commands={"prefix": "/bot"})
    read = {}
    for file in folder.glob("*/*.json"):
        name = f"{file.parent.name}/{file.stem}"
        valkey.flushall()
        assert send(app, file.read_bytes(), file.parent.name, SAMPLES[name][0]).status_code < 300
        about = [
            (e.kind, e.repository, e.number or e.branch or e.commit[:7]) for e in queued(valkey)
        ]
        read[name] = (SAMPLES[name][0], *(about[0] if about else ()))
    assert read == SAMPLES


def test_only_ids_are_queued_and_only_once(client, valkey):
    app = client()
    answers = [send(app, OPENED, X_GitHub_Delivery="one") for _ in range(2)]

    assert [(a.status_code, a.json["status"]) for a in answers] == [
        (202, "queued"),
        (200, "duplicate"),
    ]
    [job] = Tasks(valkey).queues[0].jobs
    ids = {"kind": "look", "repository": "team/fleet", "number": 7, "commit": "a" * 40}
    assert job.args[0]["event"] == ids


def test_githubs_published_signature_is_accepted(client):
    known = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    answer = send(client(), b"Hello, World!", X_Hub_Signature_256=known)
    assert answer.status_code == 400  # genuine, but not JSON


def test_a_form_encoded_webhook_is_read(client, valkey):
    body = urlencode({"payload": json.dumps(OPENED)}).encode()
    send(client(), body, Content_Type="application/x-www-form-urlencoded")
    assert [event.number for event in queued(valkey)] == [7]


@pytest.mark.parametrize("forge", ["github", "gitlab", "gitea"])
@pytest.mark.parametrize("secret", ["", "wrong", "wröng", SECRET + " "])
def test_a_wrong_secret_is_refused(client, valkey, forge, secret):
    app = client(gitea=LOGIN | {"url": "http://127.0.0.1:1"})
    assert send(app, OPENED | UPDATED, forge, secret=secret).status_code == 401
    assert queued(valkey) == []


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_without_a_secret_nothing_is_accepted(client, forge):
    answer = send(client(**{forge: {"token": "t"}}), OPENED | UPDATED, forge, secret="")
    assert answer.status_code == 403
    assert f"CI_BOT_{forge.upper()}_WEBHOOK_SECRET" in answer.json["reason"]


@pytest.mark.parametrize(
    ("key", "age", "status"), [(b"k", 0, 202), (b"j", 0, 401), (b"k", 900, 401)]
)
def test_gitlabs_signing_token(client, key, age, status):
    app = client(gitlab={"token": "t", "signing_token": f"whsec_{base64.b64encode(b'k').decode()}"})
    body, sent = json.dumps(UPDATED).encode(), str(int(time.time()) - age)
    digest = base64.b64encode(hmac.digest(key, f"one.{sent}.".encode() + body, "sha256")).decode()
    headers = {"webhook_id": "one", "webhook_timestamp": sent}

    answer = send(app, body, "gitlab", **headers, webhook_signature=f"v1,other v1,{digest}")

    assert answer.status_code == status


def test_what_is_ignored_still_succeeds(client, valkey):
    app = client(github=LOGIN | {"repositories": ["other/*"]})
    answers = send(app, OPENED), send(app, {"zen": "Keep it simple."}, event="ping")
    assert [(a.status_code, a.json["status"]) for a in answers] == [(200, "ignored")] * 2
    assert queued(valkey) == []


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"[]",
        b"\xff",
        b"[" * 100_000,
        OPENED | {"pull_request": None},
        OPENED | {"repository": {"full_name": "team/../fleet"}},
        OPENED | {"pull_request": {"number": "7/merge", "head": {"sha": "a" * 40}}},
        OPENED | {"pull_request": {"number": 7, "head": {"sha": "--upload-pack=x"}}},
    ],
    ids=range(8),
)
def test_a_malformed_payload_is_refused(client, payload):
    assert send(client(), payload).status_code == 400


def test_an_oversized_webhook_is_refused(client):
    assert send(client(), b" " * (25 * 1024 * 1024 + 1)).status_code == 413


def test_a_burst_of_pushes_is_one_job(client, valkey):
    app = client(refresh_delay=30)
    for after in "abc":
        push = {"ref": "refs/heads/main", "after": after * 40, "repository": OPENED["repository"]}
        assert send(app, push, event="push").status_code == 202

    background = Tasks(valkey).queues[1]
    [job] = map(background.fetch_job, background.scheduled_job_registry.get_job_ids())
    assert job.args[0]["event"]["kind"] == EventKind.PUSH


def test_without_valkey_the_answer_is_503(client, tmp_path):
    app = client(redis_url=f"unix://{tmp_path}/none")
    assert send(app, OPENED).status_code == app.get("/readyz").status_code == 503
    assert app.get("/healthz").status_code == 200
