import gzip
import json

import duckdb
import osmium
import pytest
from osmium.osm.mutable import Node, Way

from hushkit.common.errors import UsageError
from hushkit.common.tables import ReadOptions
from hushkit.splinter.apps import osm
from hushkit.splinter.apps.flights.load import load as load_flights
from hushkit.splinter.apps.restaurants.load import load as load_restaurants
from hushkit.splinter.apps.routes.dimacs import read_dimacs
from hushkit.splinter.apps.routes.load import load as load_routes
from hushkit.splinter.apps.routes.streets import read_streets

PLACES = "name,lat,lon,category,stars\n"
FLIGHTS = "origin,dest,month,price\n"


def write(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder / name


def loaded(load, path, sql):
    with duckdb.connect() as database:
        load(database, path, ReadOptions())
        return database.execute(sql).fetchall()


def write_pbf(path, ways, nodes=()):
    """Nodes 1 to 4 lie northward, 1,000.8 m apart."""
    with osmium.SimpleWriter(str(path)) as writer:
        for number in range(1, 5):
            writer.add(Node(id=number, location=(10, 50 + 0.009 * number)))
        for number, tags in enumerate(nodes, 10):
            writer.add(Node(id=number, location=(11, 51), tags=tags))
        for number, (refs, tags) in enumerate(ways, 1):
            writer.add(Way(id=number, nodes=refs, tags=tags))
    return path


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, [(0, 1, 1201), (1, 0, 1201)]),
        ({"oneway": "yes", "maxspeed": "60"}, [(0, 1, 600)]),
        ({"oneway": "-1", "maxspeed": "30 mph"}, [(1, 0, 746)]),
        ({"junction": "roundabout", "maxspeed": "0"}, [(0, 1, 1201)]),
        ({"highway": "motorway", "maxspeed": "none"}, [(0, 1, 360)]),
        ({"access": "no", "motorcar": "yes", "oneway": "1"}, [(0, 1, 1201)]),
    ],
)
def test_streets_follow_their_tags(tmp_path, tags, expected):
    ways = [
        ([1, 2, 99, 3], {"highway": "residential"} | tags),
        ([2, 3], {"highway": "footway"}),
        ([3, 4], {"highway": "service", "access": "private"}),
    ]
    graph = read_streets(write_pbf(tmp_path / "town.pbf", ways))
    assert list(zip(graph.tails, graph.heads, graph.weights, strict=True)) == expected


def test_places_are_read_from_nodes_and_buildings(tmp_path):
    building = {"amenity": "cafe", "name": "Ähtäri", "cuisine": "ice_cream; Cake"}
    nodes = [
        {"amenity": "pub", "name": "Zed"},
        {"amenity": "bank", "name": "B"},
        {"amenity": "bar"},
    ]
    path = write_pbf(tmp_path / "town.pbf", [([1, 2, 3, 1], building)], nodes)
    sql = "SELECT id, name, latitude::DOUBLE, max(stars), list(category) FROM restaurants"
    assert loaded(load_restaurants, path, f"{sql} GROUP BY ALL ORDER BY id") == [
        (0, "Ähtäri", 50.018, None, ["", "Cafe", "Cake", "Ice cream"]),
        (1, "Zed", 51.0, None, ["", "Pub"]),
    ]


def test_an_unusable_pbf_is_refused(tmp_path):
    cut_short = tmp_path / "short.pbf"
    cut_short.write_bytes(osm.SAMPLE.read_bytes()[:5000])
    bare = write_pbf(tmp_path / "bare.pbf", [])
    for path, message in [(cut_short, "cannot be read"), (bare, "`highway`|`amenity`")]:
        with pytest.raises(UsageError, match=message):
            loaded(load_restaurants, path, "")
        with pytest.raises(UsageError, match=message):
            read_streets(path)


def test_yelp_businesses_keep_only_open_places_to_eat(tmp_path):
    usual = {"latitude": 39.955, "longitude": -75.155, "stars": 4.5, "review_count": 80}
    usual |= {"business_id": "x", "is_open": 1, "attributes": {"WiFi": "u'no'"}, "hours": None}
    businesses = [
        {"name": "1900", "categories": "Restaurants, Thai"},
        {"name": "Shut", "categories": "Restaurants", "is_open": 0},
        {"name": "Dentist", "categories": "Health & Medical"},
        {"name": "Blank", "categories": None},
        {"name": "Older", "categories": ["Food", "Beer, Wine & Spirits"]},
    ]
    path = write(tmp_path, "b.json", "\n".join(json.dumps(usual | each) for each in businesses))
    sql = "SELECT name, stars, reviews, category FROM restaurants WHERE category <> ''"
    assert loaded(load_restaurants, path, sql) == [
        ("1900", 4.5, 80, "Restaurants"),
        ("1900", 4.5, 80, "Thai"),
        ("Older", 4.5, 80, "Beer, wine & spirits"),
        ("Older", 4.5, 80, "Food"),
    ]


def test_a_spreadsheet_export_of_places_is_read(tmp_path, capsys):
    text = "\ufeffMy list\r\n\r\nName;Latitude;LNG;Cuisine;Rating\r\n007;60,17;24,94;thai;4,5\r\n"
    path = write(tmp_path, "p.csv", text + "Lost;;;thai;NA\r\n")
    sql = "SELECT name, longitude::DOUBLE, stars FROM restaurants WHERE category = 'Thai'"
    assert loaded(load_restaurants, path, sql) == [("007", 24.94, 4.5)]
    assert "no latitude, first data row 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "FL_DATE,From,To,Fare\n2024-03-15,A,B,$12.50\n",
        "date;origin;destination;price\n15.03.2024;A;B;12,5\n",
        "date,origin,dest,price\n20240315,A,B,12.5\n",
        "Year,Month,DayofMonth,Origin,Dest,Price\n2024,March,15,A,B,12.5\n",
    ],
)
def test_flights_may_spell_their_columns_in_many_ways(tmp_path, text):
    sql = "SELECT origin, dest, year, month, day, price::DOUBLE FROM flights"
    assert loaded(load_flights, write(tmp_path, "f.csv", text), sql) == [
        ("A", "B", 2024, 3, 15, 12.5)
    ]


@pytest.mark.parametrize(
    ("load", "text", "message"),
    [
        (load_restaurants, "name,lon,category\nA,1,x\n", "no column 'latitude'"),
        (load_restaurants, PLACES + "A,1,2,x,3\nB,91,2,x,3\n", "row 2, column 'lat': '91'"),
        (load_restaurants, PLACES + 'A,1,2,x,"3,5"\nB,1,2,x,good\n', "row 2, column 'stars'"),
        (load_restaurants, PLACES + "A,1,2,x,3\nB,1,2\n", "line 3"),
        (load_restaurants, PLACES + "A" * 301 + ",1,2,x,3\n", "row 1, column 'name'"),
        (load_restaurants, PLACES, "no row has"),
        (load_restaurants, '{"name": "A"}\n{"name": "B", }x\n{"name": "C"}\n', r"line \d"),
        (load_flights, "origin,dest,price\nA,B,1\n", "no column 'month' or 'date'"),
        (load_flights, "origin,dest,month\nA,B,1\n", "no column 'price' or"),
        (load_flights, FLIGHTS + "A,B,1,5\nA,B,13,5\n", "row 2, column 'month': '13'"),
        (load_flights, FLIGHTS + "A,B,May,5\nA,B,Smarch,5\n", "row 2, column 'month'"),
        (load_flights, FLIGHTS + "A,B,1,free\n", "row 1, column 'price': 'free'"),
        (load_flights, FLIGHTS + "A,B,1,\n", "no row has a value for price"),
        (load_flights, "origin,dest,date,price\nA,B,1/25/2024,1\nA,B,soon,1\n", "row 2, column"),
    ],
)
def test_a_bad_table_is_refused_by_row_or_field(tmp_path, load, text, message):
    with pytest.raises(UsageError, match=message):
        loaded(load, write(tmp_path, "bad.csv", text), "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected .* DIMACS header"),
        ("c hello\na 1 2 3\n", "line 2: expected .* DIMACS header"),
        ("p sp 0 0\n", "line 1: the count of nodes"),
        ("p sp 2 1\na 1 3 1\n", "line 2: a node is '3'"),
        ("p sp 2 1\n\na 1 2 -1\n", "line 3: the weight is '-1'"),
        ("p sp 2 1\na 1 2 1.5\n", "line 2: the weight is '1.5'"),
        ("p sp 2 1\na 1 2\n", "line 2: expected an arc"),
        ("p sp 2 2\na 1 2 1\n", "line 2: the file ends after 1 of"),
        ("p sp 2 1\na 1 2 1\na 2 1 1\n", "line 3: there are more arcs"),
        ("p tw 300 299\n" + "".join(f"7 {n}\n" for n in range(2, 301)), "node 7 has 298"),
    ],
)
def test_a_bad_graph_is_refused_by_line(tmp_path, text, message):
    with duckdb.connect() as database, pytest.raises(UsageError, match=message):
        load_routes(database, write(tmp_path, "bad.gr", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v 1 0 0\n", "no position for node 2"),
        ("v 1 0 0\nv 1 0 0\n", "line 2: node 1 has a position already"),
        ("v 1 0 north\n", "line 1: a coordinate is 'north'"),
    ],
)
def test_bad_coordinates_are_refused_by_line(tmp_path, text, message):
    graph = write(tmp_path, "g.gr", "p sp 2 0\n")
    with pytest.raises(UsageError, match=message):
        read_dimacs(graph, coordinates=write(tmp_path, "g.co", text))


def test_a_compressed_graph_without_weights_gets_seeded_ones_and_says_so(tmp_path):
    path = tmp_path / "g.gr.gz"
    path.write_bytes(gzip.compress("\ufeffp tw 3 2\r\n1 2\r\n2\t3\r\n".encode()))
    first, again, other = (read_dimacs(path, seed=seed) for seed in (1, 1, 2))
    assert (first.tails.tolist(), first.heads.tolist()) == ([0, 1, 1, 2], [1, 2, 0, 1])
    assert first.weights.tolist() == again.weights.tolist() != other.weights.tolist()
    assert "generated" in first.generated
