"""Opens and resolves review threads."""

from collections.abc import Iterator, Sequence

from ci_bot.core.objects import Json, value_at
from ci_bot.core.text import count
from ci_bot.forges.errors import tolerating
from ci_bot.forges.github.api import Api
from ci_bot.forges.model import Draft, MergeRequest

_BAD_POSITION = 422
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
      }
    }
  }
}
"""
_CHANGE = "mutation($id: ID!) { %s(input: {threadId: $id}) { thread { id } } }"


def open_all(api: Api, request: MergeRequest, drafts: Sequence[Draft]) -> None:
    path, commit = f"/pulls/{request.number}", {"commit_id": request.head}
    comments = [_comment(draft) for draft in drafts]
    review = {"event": "COMMENT", "body": f"{count(len(drafts), 'new finding')}."}
    with tolerating(_BAD_POSITION):
        api.call("POST", f"{path}/reviews", {**commit, **review, "comments": comments})
        return
    # One bad position discards the whole review, and GitHub does not say which.
    for comment in comments:
        with tolerating(_BAD_POSITION):
            api.call("POST", f"{path}/comments", commit | comment)


def resolve(api: Api, repository: str, number: int, root: str, resolved: bool) -> None:
    for thread in _threads(api, repository, number):
        if str(value_at(thread, "comments", "nodes", 0, "fullDatabaseId")) == root:
            if thread["isResolved"] != resolved:
                mutation = "resolveReviewThread" if resolved else "unresolveReviewThread"
                api.graphql(_CHANGE % mutation, id=thread["id"])
            return


def _threads(api: Api, repository: str, number: int) -> Iterator[Json]:
    owner, name = repository.split("/", 1)
    page: Json = {"hasNextPage": True, "endCursor": None}
    while page["hasNextPage"]:
        data = api.graphql(_THREADS, owner=owner, name=name, number=number, after=page["endCursor"])
        threads = data["repository"]["pullRequest"]["reviewThreads"]
        yield from threads["nodes"]
        page = threads["pageInfo"]


def _comment(draft: Draft) -> Json:
    last = draft.last
    side = {"side": "RIGHT", "line": last.new} if last.new else {"side": "LEFT", "line": last.old}
    start = {"start_side": "RIGHT", "start_line": draft.first} if draft.first else {}
    return {"path": last.path, "body": draft.body, **side, **start}
