import re

import pytest

from support.accounts import add_user, session_of
from support.dashboard import Visitor, address_of
from support.pipeline import Pipeline
from tracebell.accounts.access import Grant, Right
from tracebell.errors import NotFound, Unauthenticated
from tracebell.service import invitations
from tracebell.service.auth import actor_for_token

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def page(pipeline):
    return f"/app/workspaces/{pipeline.project.workspace_id}"


@pytest.fixture
def other(installation, pipeline):
    return Pipeline(installation, f"other client {MARKUP}").project


def secret_in(shown):
    return re.search(r"<pre[^>]*>([^<]+)</pre>", shown)[1]


def test_a_workspace_is_made_renamed_and_hidden_from_others(owner, signed_in):
    made = owner.submit("/app/workspaces", {"name": "agency"}, page="/app/workspaces").url.path
    shown = owner.submit(made, {"name": f"renamed {MARKUP}"}, page=made).text + owner.get("/app/workspaces").text
    assert shown.count(">renamed &lt;script&gt;") >= 2
    assert MARKUP not in shown
    member = signed_in("member")
    assert member.get(made).status_code == 404
    assert not re.search("renamed|Make workspace", member.get("/app/workspaces").text)


def test_a_member_is_limited_promoted_and_removed(owner, page, installation, pipeline, other):
    user = add_user(installation, "member", name=MARKUP)
    visitor, action = Visitor(installation, session_of(installation, user)), f"{page}/members/{user.id}"
    limited = {"reach": "chosen", "project_ids": [pipeline.project.id]}

    shown = owner.submit(action, {"role": "viewer", **limited}, page=page).text
    assert f"{user.email} · support<" in shown
    assert MARKUP not in shown
    assert visitor.get(f"{address_of(other)}/settings").status_code == 404

    owner.submit(action, {"role": "owner", **limited}, page=page)
    assert visitor.get(f"{address_of(other)}/settings").status_code == 200

    owner.submit(f"{action}/remove", page=page)
    assert visitor.get(page).status_code == 404
    assert "You are in no workspace" in visitor.get("/app/workspaces").text


def test_a_client_sees_no_other_project_or_person_and_may_leave(signed_in, page, pipeline, other):
    signed_in("owner", email="boss@example.com")
    client = signed_in("viewer", [pipeline.project.id])
    shown = client.get(page).text
    assert not re.search("other client|boss@|Make token|Invite<|Save access", shown)
    assert client.submit(f"{page}/tokens", {"name": "mine", "reach": "all"}, page=page).status_code == 403
    left = client.submit(re.search(r'action="([^"]+/remove)"', shown)[1], page=page)
    assert "You have left the workspace." in left.text
    assert client.get(page).status_code == 404


@pytest.mark.parametrize("form", ["", "/invitations", "/tokens"])
def test_the_last_owner_stays_one(owner, page, form):
    action = re.search(r'action="([^"]+/members/\d+)"', owner.get(page).text)[1]
    assert "must keep an owner" in owner.submit(action, {"role": "viewer", "reach": "all"}, page=page + form).text


def test_an_invitation_is_shown_once_and_can_be_revoked(owner, page, installation, other):
    fields = {"email": "client@example.com", "role": "member", "reach": "chosen", "project_ids": [other.id]}
    secret = secret_in(owner.submit(f"{page}/invitations", fields, page=page).text).rpartition("/")[2]
    assert invitations.offer(installation, secret).email == "client@example.com"
    later = owner.get(page).text
    assert secret not in later
    assert "Member · other client &lt;script&gt;" in later
    owner.submit(re.search(r'action="([^"]+/invitations/\d+/revoke)"', later)[1], page=page)
    with pytest.raises(NotFound):
        invitations.offer(installation, secret)


def test_a_refused_invitation_keeps_its_limit(owner, page, other):
    fields = {"email": f'">{MARKUP}', "role": "viewer", "reach": "chosen", "project_ids": [other.id]}
    reply = owner.submit(f"{page}/invitations", fields, page=page)
    assert reply.status_code == 422
    assert f'name="project_ids" value="{other.id}" checked' in reply.text
    assert MARKUP not in reply.text


def test_a_token_has_the_chosen_rights_until_it_is_revoked(owner, page, installation, other):
    fields = {"name": MARKUP, "read_only": "on", "reach": "chosen", "project_ids": [other.id]}
    token = secret_in(owner.submit(f"{page}/tokens", fields, page=page).text)
    assert actor_for_token(installation, token).grant_in(other.workspace_id) == Grant(Right.READ, frozenset([other.id]))
    later = owner.get(page).text
    assert token not in later
    assert MARKUP not in later
    owner.submit(re.search(r'action="([^"]+/tokens/\d+/revoke)"', later)[1], page=page)
    with pytest.raises(Unauthenticated):
        actor_for_token(installation, token)


@pytest.mark.parametrize("choice", [{}, {"reach": "chosen"}, {"reach": "chosen", "project_ids": ["x"]}])
def test_choosing_no_project_never_gives_them_all(owner, page, choice):
    reply = owner.submit(f"{page}/tokens", {"name": "script", **choice}, page=page)
    assert reply.status_code == 422
    assert "/revoke" not in reply.text
