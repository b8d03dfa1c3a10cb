"""Seeded random tables, and random queries on them in Splinter's SQL and in DuckDB's."""

import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb

WORDS = ["", "a", "ab", "abc", "b", "B", "é", "éa", "日本", "日本語", "a\0", "it's", "50%", "z😀"]
FEW = ["small", "flag", "word"]
SUMMABLE = ["small", "big", "price", "ratio", "wide", "small * 2 + 1", "ratio / 3", "price * price"]

COLUMNS = {
    "small": ("SMALLINT", lambda r: r.randint(-3, 4)),
    "flag": ("BOOLEAN", lambda r: r.random() < 0.5),
    "word": ("VARCHAR", lambda r: r.choice(WORDS)),
    "big": ("BIGINT", lambda r: r.choice([r.randint(-300, 300), r.randint(-(2**63), 2**63 - 1)])),
    "price": ("DECIMAL(8,2)", lambda r: Decimal(r.randint(-500, 9000)) / 100),
    "wide": ("DECIMAL(30,4)", lambda r: Decimal(r.randint(-(10**24), 10**24)) / 10_000),
    "ratio": ("DOUBLE", lambda r: r.choice([0.0, 0.1, r.uniform(-1, 1), r.uniform(0, 1e6)])),
    "day": ("DATE", lambda r: date(1969, 12, 1) + timedelta(days=r.randint(0, 90))),
    "moment": ("TIMESTAMP", lambda r: datetime(2020, 1, 1) + timedelta(hours=r.uniform(0, 900))),
    "clock": ("TIME", lambda r: time(r.randint(0, 23), r.choice([0, 30]))),
    "title": ("VARCHAR", lambda r: r.choice(WORDS) + str(r.randint(0, 99)) * r.choice([1, 1, 20])),
}


class Generator:
    def __init__(self, seed, rows):
        self.random = r = random.Random(seed)
        self.data = {
            name: [None if r.random() < 0.1 else make(r) for _ in range(rows)]
            for name, (_, make) in COLUMNS.items()
        }
        self.parameters = []

    def save(self, path):
        texts = [[v if v is None else str(v) for v in values] for values in self.data.values()]
        columns = [f"unnest(?::VARCHAR[])::{kind} AS {name}" for name, (kind, _) in COLUMNS.items()]
        with duckdb.connect() as database:
            database.execute(f"CREATE TABLE t AS SELECT {', '.join(columns)}", texts)
            database.table("t").write_parquet(str(path))
        return path

    def secret(self, column):
        """Mostly a value that is there; else one that may not be, or NULL."""
        r = self.random
        present = self.data[column] and r.random() < 0.75
        self.parameters.append(r.choice(self.data[column]) if present else COLUMNS[column][1](r))
        return "?"

    def equality(self, column):
        match self.random.randrange(8):
            case 0 | 1:
                count = self.random.choice([2, 3, 9])
                return f"{column} IN ({', '.join(self.secret(column) for _ in range(count))})"
            case 2:
                return f"{column} IS NULL"
            case 3:
                return f"{column} IS NOT DISTINCT FROM {self.secret(column)}"
        return f"{column} = {self.secret(column)}"

    def interval(self, column):
        r = self.random
        match r.randrange(9):
            case 0 | 1 | 2:
                negated = r.choice(["", "", "NOT "])
                return f"{column} {negated}BETWEEN {self.secret(column)} AND {self.secret(column)}"
            case 3:
                return f"NOT ({self.equality(column)})"
            case 4:
                return f"{self.secret(column)} {r.choice(['<', '>='])} {column}"
            case 5 if COLUMNS[column][0] == "VARCHAR":
                self.parameters.append(r.choice(WORDS).replace("%", "") + r.choice(["%", "%", ""]))
                return f"{column} {r.choice(['', 'NOT '])}{r.choice(['LIKE', 'ILIKE'])} ?"
        return f"{column} {r.choice(['<', '<=', '>', '>=', '<>'])} {self.secret(column)}"

    def clause(self, ranged):
        r = self.random
        terms = [self.equality(column) for column in r.sample(FEW, r.choice([0, 1, 1, 2]))]
        if r.random() < 0.5:
            terms.append(self.interval(ranged))
        elif not terms:
            terms.append(self.equality(r.choice(list(COLUMNS))))
        if r.random() < 0.15:
            terms.append(self.interval(r.choice(FEW)))
        if r.random() < 0.15:
            terms.append(r.choice(["PUBLIC(small <> 2)", "small < price", "NOT flag"]))
        return " AND ".join(terms)

    def condition(self):
        r = self.random
        ranged = r.choice(list(COLUMNS))
        match r.randrange(10):
            case 0:
                return f"NOT ({self.interval(ranged)} OR {self.equality(r.choice(FEW))})"
            case 1 | 2 | 3:
                return " OR ".join(f"({self.clause(ranged)})" for _ in range(r.choice([2, 2, 3])))
        return self.clause(ranged)

    def aggregate(self):
        r = self.random
        number, column, other = r.choice(SUMMABLE), *r.sample(list(COLUMNS), 2)
        same = [
            "count(*)",
            f"count({column})",
            f"count(DISTINCT {r.choice(FEW)})",
            f"sum({number})",
            f"avg({number})",
            f"stdev({number})",
            f"min({column})",
            f"max({column})",
            f"histogram({r.choice(['small', 'word'])})",
            "histogram(ratio, [0.0::DOUBLE, 0.5::DOUBLE, 1000::DOUBLE])",
            "sum(small) FILTER (WHERE PUBLIC(price > 20))",
        ]
        if r.random() < 0.85:
            return (r.choice(same),) * 2
        k = r.randint(1, 4)
        listed = f"list({column} ORDER BY {other} DESC, rowid) FILTER ({other} IS NOT NULL)"
        return f"topk({column}, {k}, {other})", f"({listed})[:{k}]"

    def query(self):
        """Splinter's SQL, DuckDB's, and the parameters of both."""
        r = self.random
        self.parameters = []
        rest = f"FROM t WHERE {self.condition()}"
        if r.random() < 0.3:
            columns = r.choice(["*", "title, price * 2", "word"])
            directions = ["", "DESC", "NULLS FIRST", "DESC NULLS FIRST"]
            order = [
                f"{c} {r.choice(directions)}" for c in r.sample(list(COLUMNS), r.randint(1, 2))
            ]
            start = f"SELECT {columns} {rest} ORDER BY {', '.join(order)}"
            limit = f"LIMIT {r.choice([1, 3, 10])} OFFSET {r.choice([0, 0, 2])}"
            return f"{start} {limit}", f"{start}, rowid {limit}", self.parameters
        groups = r.sample([*FEW, "month(day)"], r.choice([0, 0, 1, 1, 2]))
        if groups:
            having = r.choice(["", "", "HAVING count(*) > 2"])
            rest += f" GROUP BY {', '.join(groups)} {having} ORDER BY {' DESC, '.join(groups)}"
        ours, theirs = zip(*(self.aggregate() for _ in range(r.randint(1, 3))), strict=True)
        sql = (f"SELECT {', '.join([*groups, *outputs])} {rest}" for outputs in (ours, theirs))
        return *sql, self.parameters
