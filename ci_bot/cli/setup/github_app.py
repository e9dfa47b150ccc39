"""GitHub registers an App only through a browser, which a page on loopback sends there and back."""

import json
import logging
import secrets
from collections.abc import Callable

import click
from flask import Flask, abort, make_response, redirect, render_template_string, request
from flask.typing import ResponseReturnValue
from werkzeug import Response
from werkzeug.serving import make_server

from ci_bot.core.config.service import GitHubSettings
from ci_bot.core.errors import CiBotError
from ci_bot.core.objects import Json
from ci_bot.forges.events import matches
from ci_bot.forges.github.administration import app_manifest, registered_app

_PAGE = """\
<!doctype html>
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Create the App · ci-bot</title>
<h1>Create ci-bot's GitHub App</h1>
<p>GitHub asks for its name, and then where to install it. It must belong to {{ owner }}.</p>
<form method="post">
  <input type="hidden" name="manifest" value="{{ manifest }}">
  <button formaction="{{ url }}/organizations/{{ owner }}/{{ new }}">
    {{ owner }} is an organisation
  </button>
  <button formaction="{{ url }}/{{ new }}">{{ owner }} is my own account</button>
</form>
"""


def register(
    github: GitHubSettings, owner: str, webhook: str, port: int, save: Callable[[Json], None]
) -> str:
    """`save` gets the App before the browser goes on. Returns the page that installs it."""
    app, state = Flask(__name__, static_folder=None), secrets.token_urlsafe()
    outcomes: list[str | Exception] = []

    @app.before_request
    def only_for_whoever_saw_the_terminal() -> None:
        if not matches(request.args.get("state", ""), state):
            abort(403)

    @app.get("/")
    def form() -> ResponseReturnValue:
        manifest = app_manifest(owner, f"{github.url}/{owner}", webhook, f"{address}/created")
        new, text = f"settings/apps/new?state={state}", json.dumps(manifest)
        return render_template_string(_PAGE, owner=owner, url=github.url, new=new, manifest=text)

    @app.get("/created")
    def created() -> ResponseReturnValue:
        try:
            save(made := registered_app(github, request.args["code"]))
        except (CiBotError, OSError) as error:
            return ending(error, make_response("That failed. The terminal says why.", 502))
        page = f"{made['html_url']}/installations/new"
        return ending(page, redirect(page))

    def ending(outcome: str | Exception, answer: Response) -> Response:
        answer.call_on_close(lambda: outcomes.append(outcome))
        return answer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its log would show the code
    # A browser opens spare connections, on which a server with one thread would wait.
    with make_server("127.0.0.1", port, app, threaded=True) as server:
        address, server.timeout = f"http://127.0.0.1:{server.port}", 0.2
        click.echo(f"To create the App, open {address}/?state={state}")
        while not outcomes:
            server.handle_request()
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]
