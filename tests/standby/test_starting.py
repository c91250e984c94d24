"""What `serve --database` refuses at once, and where its password comes from."""

import pytest

from offerkit.model.errors import InputError
from offerkit.service.postgres.address import Address
from tests.labs.postgres.lab import PASSWORD
from tests.standby.test_takeover import FAKE
from tests.support.commands import offerkit


def refusal(tmp_path, *flags, status):
    arguments = ("serve", *flags, "--state", tmp_path, "--listen", "127.0.0.1:0")
    return offerkit(*arguments, status=status).stderr


@pytest.mark.postgres
def test_a_wrong_password_or_name_is_an_error_and_no_wait(postgres, tmp_path):
    url = postgres.url(postgres.new_database())
    wrong = refusal(tmp_path, *FAKE, "--database", url.replace(PASSWORD, "hunter2"), status=1)
    assert "password authentication failed" in wrong
    assert "hunter2" not in wrong
    assert "does not exist" in refusal(tmp_path, *FAKE, "--database", url + "x", status=1)
    assert "sslmode" in refusal(tmp_path, *FAKE, "--database", url + "?sslmode=requir", status=1)


@pytest.mark.postgres
def test_a_standby_for_another_backend_is_refused_before_it_could_lead(installation, tmp_path):
    installation.server(*FAKE).start()
    url = installation.postgres.url(installation.name)
    mesos = ("--backend", "mesos", "--master", "127.0.0.1:1")
    assert "is for the fake backend" in refusal(tmp_path, *mesos, "--database", url, status=1)


@pytest.mark.postgres
def test_the_url_and_the_password_come_from_the_environment_and_a_file(postgres, servers, tmp_path):
    url = postgres.url(postgres.new_database()).replace(f":{PASSWORD}", "")
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    flags = ("--database-password-file", tmp_path / "password", "--advertise", "https://a.test/")
    servers(*FAKE, *flags, env={"OFFERKIT_DATABASE": url}).start()
    env = {"OFFERKIT_DATABASE_PASSWORD": PASSWORD}
    standby = servers(*FAKE, "--database", url, env=env).start(ready=False)
    assert standby.http.get("/readyz").json()["leader"] == "https://a.test"
    assert not standby.state.exists()


@pytest.mark.parametrize(
    "url",
    [
        "mysql://u:s3cret@host/db",
        "host=h password=s3cret",
        "postgresql://u:x@s3cret@host/db",
        "postgresql://u:s3cret/x@host/db",
        "postgresql://u:12/s3cret@host/db",
        "postgresql://u:s3cret%@host/db",
        "postgresql://u:s3cret@host/db?colour=red",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="URL") as caught:
        Address(url)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "saved", [b"p\xc3\xa4 ss", b"\xef\xbb\xbfp\xc3\xa4 ss\r\n", b"p\xc3\xa4 ss \n\n"]
)
def test_a_password_file_as_editors_save_it(tmp_path, saved):
    (tmp_path / "file").write_bytes(saved)
    assert Address("postgres://u:other@h/d", tmp_path / "file").options()["password"] == "pä ss"


@pytest.mark.parametrize("saved", [b"", b"a\nb\n", "pass".encode("utf-16"), b"p\xe4ss"])
def test_a_password_file_that_is_not_one_line_of_text_is_named(tmp_path, saved):
    (tmp_path / "file").write_bytes(saved)
    with pytest.raises(InputError, match="file: a password is one line of UTF-8 text"):
        Address("postgres://u@h/d", tmp_path / "file")
