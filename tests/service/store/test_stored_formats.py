"""What a release stored must open in every later one. Add samples here; never change one."""

import gzip
import json
import zlib

from rq.job import Job
from rq.serializers import JSONSerializer

from ci_bot.core.config.service import Settings
from ci_bot.forges.protocol import Comment, Pipeline, State, Status, User
from ci_bot.service.conversation.comments import find_marked
from ci_bot.service.receiver import create_app
from ci_bot.service.store.records import Records
from ci_bot.service.store.tasks import Task

HEAD = "1f" * 20
JOB_V1 = """["workers.jobs.run", null, [{"version": 1, "forge": "gitlab", "delivery": "d-1",
  "received": 1798192800.5, "failures": 2, "event": {"kind": "command", "number": 7,
  "repository": "team/platform/fleet", "comment": "e2d2/507", "fingerprint": "9f86"}}], {}]"""
RECORD_V1 = """{"version": 1, "head": "1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f",
  "target_branch": "main", "base": "2e2e2e2e2e2e2e2e2e2e2e2e2e2e2e2e2e2e2e2e", "inputs": ["apps"],
  "status": {"state": "success", "description": "Overridden", "url": "", "details": "",
  "annotations": []}, "pipeline": {"project": 3, "id": 9, "commit": "3d"}, "detached": false,
  "errors": ["00ff"], "since": 1798192800.5, "trusted": true, "train": "", "report_id": "abc",
  "override": {"user": "maintainer", "reason": "agreed", "errors": ["00ff"]}}"""
HOLDS_V1 = """{"version": 1, "shown": {"0a": 1798192800.5, "1b": 1798192900.5},
  "accepted": {"0a": "author"}}"""
BRANCH_V1 = """{"version": 1, "tip": "3d", "sound": "1f", "culprits": ["2e"],
  "followed": ["production"], "provisional": false}"""
POLLED_V1 = """{"version": 1, "default_branch": "main", "tips": {"main": "3d"}, "requests": {"7": {
  "state": "1f main None 0", "look_again": false, "updated": 1798192800.0, "read_until": 0.0,
  "commands": ["issue/507"]}}}"""
MARKERS_V1 = {
    "commit": (
        "<!-- ci-bot:v1 commit name=ci-bot&commit=2e&branch=main -->",
        {"commit": "2e", "branch": "main"},
    ),
    "summary": ("<!-- ci-bot:v1 summary name=ci-bot&digest=0a -->", {"digest": "0a"}),
    "thread": (
        "<!-- ci-bot:v1 thread name=ci-bot&finding=00ff&lines=1b&fixed=1f1f1f1 -->",
        {"finding": "00ff", "lines": "1b", "fixed": "1f1f1f1"},
    ),
    "reply": ("<!-- ci-bot:v1 reply name=ci-bot&to=507 -->", {"to": "507"}),
}


def test_a_queued_job(valkey):
    valkey.hset("rq:job:1", mapping={"data": zlib.compress(JOB_V1.encode()), "status": "queued"})
    job = Job.fetch("1", valkey, JSONSerializer)

    task = Task.model_validate(*job.args)

    assert callable(job.func)
    assert task.model_dump(mode="json", exclude_unset=True) == json.loads(JOB_V1)[2][0]
    assert task.subject == "gitlab:team/platform/fleet:7"


def test_a_record_with_its_override(valkey):
    valkey.set("ci-bot:record:github:team/fleet:7", RECORD_V1)

    record = Records(valkey, "github", "Team/Fleet").get(7)

    assert record.model_dump(mode="json", exclude_unset=True) == json.loads(RECORD_V1)
    assert (record.status, record.pipeline) == (
        Status(State.SUCCESS, "Overridden"),
        Pipeline(3, 9, "3d"),
    )
    assert record.excuses(["00ff"])
    assert not record.excuses(["00ff", "11ee"])


def test_what_was_held_and_accepted(valkey):
    valkey.set("ci-bot:holds:github:team/fleet:7", HOLDS_V1)

    holds = Records(valkey, "github", "team/fleet").holds(7)

    assert holds.model_dump(mode="json") == json.loads(HOLDS_V1)
    assert list(holds.waiting) == ["1b"]


def test_a_watched_branch(valkey):
    valkey.set("ci-bot:branch:github:team/fleet:main", BRANCH_V1)

    branch = Records(valkey, "github", "team/fleet").branch("main")

    assert branch.model_dump(mode="json", exclude_unset=True) == json.loads(BRANCH_V1)


def test_what_a_poll_saw(valkey):
    valkey.set("ci-bot:polled:corp:team/fleet", POLLED_V1)

    polled = Records(valkey, "corp", "team/fleet").polled()

    assert polled.model_dump(mode="json", exclude_unset=True) == json.loads(POLLED_V1)


def test_a_report(valkey, valkey_url):
    page = {"version": 1, "gzip": gzip.compress(b"<p>Report"), "policy": "default-src 'none'"}
    valkey.hset("ci-bot:report:abc", mapping=page)
    client = create_app(Settings(redis_url=valkey_url)).test_client()

    answer = client.get("/reports/abc")

    assert (answer.text, answer.headers["Content-Security-Policy"]) == ("<p>Report", page["policy"])
    assert client.get("/reports/abd").status_code == 404


def test_comment_markers():
    me, other = User("1", "ci-bot"), User("2", "author")
    comments = [
        Comment(0, author, f"{marker}\r\n\r\nText")
        for marker, _ in MARKERS_V1.values()
        for author in (other, me)
    ]
    for purpose, (_, fields) in MARKERS_V1.items():
        [found] = find_marked(comments, purpose, "ci-bot", me)
        assert (found.fields, found.text) == (fields | {"name": "ci-bot"}, "Text")
        assert list(find_marked(comments, purpose, "another-bot", me)) == []
