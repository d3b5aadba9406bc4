"""A visitor to the dashboard, with no browser."""

import re

from fastapi.testclient import TestClient

from support.app import app_of


class Visitor(TestClient):
    """`session` is the value of the sign-in cookie."""

    def __init__(self, installation, session=None):
        super().__init__(app_of(installation), cookies={"tracebell_session": session} if session else None)

    def submit(self, action, fields=None, *, page="/app", **options):
        """Send a form as if from `page`."""
        shown = self.get(page)
        token = re.search(r'name="csrf" value="(\w+)"', shown.text)[1]
        return self.post(action, data={"csrf": token, **(fields or {})}, headers={"Referer": str(shown.url)}, **options)


def address_of(project):
    return f"/app/workspaces/{project.workspace_id}/projects/{project.id}"
