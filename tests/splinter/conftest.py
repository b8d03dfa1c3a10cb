import pytest

from hushkit import splinter
from tests.splinter.oracle import oracle, save
from tests.splinter.providers import running, urls

SHOPS = """
    SELECT i::INT AS id, 'shop ' || lpad(i::VARCHAR, 4, '0') AS name,
           ['Oslo', 'Zürich', '東京', NULL, 'Lima'][i % 5 + 1] AS city, (i * 7 % 40)::INT AS kind,
           (i * 37 % 9 + 2) / 2 AS stars, (i * 7919 % 5003 / 100)::DECIMAL(6, 2) AS price,
           DATE '2020-01-01' + (i * 13 % 1500)::INT AS opened, i % 3 = 0 AS late
    FROM range(6000) t(i)
"""
CITIES = "FROM (VALUES ('Oslo', 'NO'), ('Zürich', 'CH'), ('Bern', 'CH')) t(city, country)"


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shops")
    return {"shops": save(folder, "shops", SHOPS), "cities": save(folder, "cities", CITIES)}


@pytest.fixture(scope="session")
def plain(tables):
    return oracle(tables)


@pytest.fixture(scope="session")
def _shared_providers(tables):
    with running(tables, 4) as providers:
        yield providers


@pytest.fixture
def providers(_shared_providers):
    """Four honest providers of the shops, with empty logs."""
    for provider in _shared_providers:
        provider.alter = None
        provider.requests.clear()
    return _shared_providers


@pytest.fixture
def db(providers):
    with splinter.connect(urls(providers[:2])) as connection:
        yield connection
