import asyncio
import json
from ipaddress import ip_network
from itertools import count

import pytest

from antiphon.api.accounts import keys
from antiphon.api.delegation.tools import limits
from antiphon.api.delegation.tools.addresses import Reach
from antiphon.api.delegation.tools.interface import ToolCall
from antiphon.api.delegation.tools.requests import CreateTool
from antiphon.api.delegation.tools.schemas import Schemas
from antiphon.api.delegation.tools.sender import Sender
from antiphon.api.delegation.tools.webhooks import Webhooks, record_id
from antiphon.api.store.vault import open_vault


class Shop:
    """A project, and the webhooks of one run of the api process."""

    def __init__(self, database, schemas, runner):
        self.database, self.run, self._schemas = database, runner.run, schemas
        self.project_id, self._ids = keys.ensure_project(database, "shop").id, count()
        self.restart()

    def restart(self):
        sender = Sender(Reach([ip_network("127.0.0.1")]))
        self.webhooks = Webhooks(self.database, open_vault(), sender)
        self.webhooks.schemas = self._schemas

    def register(self, url, name="book", **fields):
        fields = CreateTool(name=name, url=url, **fields)
        self.tool, self.secret = self.webhooks.registry.create(self.project_id, fields)

    def prepare(self, arguments="{}", **fields):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        usual = {"project_id": self.project_id, "session_id": "live_1", "delegation_id": "d_1"}
        usual |= {"metadata": {"user": "7"}, "call_id": f"call_{next(self._ids)}", "name": "book"}
        self.last = ToolCall(arguments=text, **usual | fields)
        return self.last

    def call(self, arguments="{}", **fields):
        return self.run(self.webhooks.call(self.prepare(arguments, **fields)))

    def again(self):
        return self.run(self.webhooks.call(self.last))

    def record(self):
        return self.webhooks.records.find(self.project_id, record_id(self.last))

    def start(self, call, until):
        """Returns the call's task, once `until` holds. It goes on whenever the loop runs."""

        async def start():
            task = asyncio.create_task(self.webhooks.call(call))
            async with asyncio.timeout(20):
                while not until():  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
            return task

        return self.run(start())

    def crash(self):
        for task in asyncio.all_tasks(self.run.__self__.get_loop()):
            task.cancel()
        self.run(asyncio.sleep(0.02))
        self.restart()


@pytest.fixture(scope="session")
def schemas():
    yield (schemas := Schemas())
    schemas.close()


@pytest.fixture
def shop(database, monkeypatch, schemas):
    monkeypatch.setattr(limits, "RETRY_DELAYS_S", (0.001, 0.001))
    with asyncio.Runner() as runner:
        yield (shop := Shop(database, schemas, runner))
        assert not shop.webhooks._open and not shop.webhooks._posted
        assert not shop.webhooks._open_by_project
