"""Users, made straight in the database."""

import itertools

from tracebell.accounts import members, passwords, sign_ins, users, workspaces
from tracebell.accounts.members import Role
from tracebell.service.auth import actor_for_session

_numbers = itertools.count(1)


def add_user(installation, role, project_ids=None, *, workspace_id=None, name=None, email=None, password=None):
    email, now = email or f"{role}{next(_numbers)}@example.com", installation.clock()
    limit = None if project_ids is None else list(project_ids)
    with installation.database.write() as connection:
        user = users.create(connection, email, name or str(role), password and passwords.hashed(password), now)
        workspace_id = workspace_id or workspaces.default_id(connection, now)
        members.add(connection, workspace_id, user.id, Role(role), limit, now)
    return user


def session_of(installation, user):
    with installation.database.write() as connection:
        return sign_ins.create(connection, user.id, sign_ins.Client("127.0.0.1", "a test"), installation.clock())


def actor_of(installation, user):
    return actor_for_session(installation, session_of(installation, user))
