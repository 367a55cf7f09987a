import pytest

from tracegold.errors import TracegoldError
from tracegold.services import databases


def failure(text, statement):
    url = databases.read_url(text, "url")
    with pytest.raises(TracegoldError) as raised, databases.errors("db", url), databases.engine(url).connect() as db:
        db.exec_driver_sql(statement).all()
    return raised.value


@pytest.fixture
def sqlite():
    return "sqlite://"


@pytest.mark.parametrize("server", ["sqlite", "postgres", "mariadb"])
@pytest.mark.parametrize("statement", ["select absent", "select * from absent", "absent"])
def test_a_wrong_statement_exits_2_with_the_databases_words(request, server, statement):
    error = failure(request.getfixturevalue(server), statement)
    assert error.exit_code == 2
    assert "absent" in str(error)


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_database_that_does_not_exist_exits_2(request, server):
    assert failure(request.getfixturevalue(server) + "_absent", "select 1").exit_code == 2


@pytest.mark.parametrize(
    ("server", "statement"),
    [("sqlite", "select json_extract('{}', 'syntax ' || 'Olga')"), ("postgres", "select ('syntax ' || 'Olga')::int")],
)
def test_a_failure_on_a_value_does_not_quote_it(request, server, statement):
    assert "Olga" not in str(failure(request.getfixturevalue(server), statement))
