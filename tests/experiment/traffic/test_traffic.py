"""CSV files as people save them."""

import pytest

from experiment.errors import InputError
from experiment.plan.plans import read_plan
from experiment.traffic.column import MAX_ROWS
from experiment.traffic.files import MAX_BYTES, read_traffic

CLEAN = [(60, 500), (60, 10_000), (60, 1250.5)]
CLOUDWATCH = """\
Id,m1,m2
StatusCode,Complete,Complete
Messages,,
Full label,AWS/SQS NumberOfMessagesReceived QueueName:orders Sum 60,AWS/SQS NumberOfMessagesSent QueueName:orders Sum 60
Label,NumberOfMessagesReceived,NumberOfMessagesSent
2026/03/04 09:02:00,1,75030
2026/03/04 09:01:00,,600000
2026/03/04 09:00:00,3,30000
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "traffic.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [(seconds, rate) for seconds, rate, _ in read_traffic(path, **options).series.profile().segments]

    return read


SAME = {
    "CloudWatch": CLOUDWATCH,
    "BOM and CRLF": "\ufefftime,rate\r\n0,500\r\n60,10000\r\n120,1250.5\r\n",
    "semicolons": "sep=;\nZeit;Rate\n0;500\n60;10.000\n120;1.250,5\n",
    "tabs and spaces": "time\tmsgs/sec\n0\t500\n60\t10\u00a0000\n120\t1 250,5\n",
    "quoted thousands": 'time, EPS\n0, 500\n60, "10,000"\n120, "1,250.5"\n',
    "title and footer": "Sale report,\nExported,2026-03-01\n\ntime,rate\n0,500\n,\n60,1e4\n120,1250.5\nTotal,11750.5\n",
    "footer with a date": "time,rate\n09:00,500\n09:01,10000\n09:02,1250.5\nExported 2026-03-01 10:00\n",
    "UTF-16": "time\trate\r\n0\t500\r\n60\t10000\r\n120\t1250.5\r\n".encode("utf-16"),
    "the time last": "rate,when\n500,0\n10000,60\n1250.5,120\n",
    "another time": "response time,timestamp,rate\n9,0,500\n9,60,10000\n9,120,1250.5\n",
    "another encoding": "Übersicht\ntime,rate\n0,500\n60,10000\n120,1250.5\n".encode("cp1252"),
    "other columns": "id,rate,note,elapsed (min),errors\n7,500,a,0,1\n8,10000,,1,2\n9,1250.5,c,2,3\n",
    "date and time apart": "date,time,rate\n2026-03-14,23:59,500\n2026-03-15,00:00,10000\n2026-03-15,00:01,1250.5\n",
    "a semicolon in a note": "time,note,rate\n09:00,retry;2,500\n09:01,a;1;2,10000\n09:02,,1250.5\n",
    "shuffled, twice": "time,rate\n120,1250.5\n0,500\ntime,rate\n60,10000\n0,500\n",
    "per minute": "time,messages per minute\n0,30000\n60,600000\n120,75030\n",
    "a queue named like a rate": CLOUDWATCH.replace("orders", "orders-eps"),
    "per five minutes": "time,messages per 5 min\n0,150000\n60,3000000\n120,375150\n",
    "comments and inches": '# from ops\ntime,rate,note\n0,500,5" disk\n# later\n60,"10000" ,\n120,1250.5,\n',
    "PromQL": "time,sum(rate(sent_total[1m]))\n0,500\n60,10000\n120,1250.5\n",
    "a running total": "time,sent_total\n0,7\n60,30007\n120,630007\n180,705037\n",
    "metric math": "time,RATE(m1)\n0,500\n60,10000\n120,1250.5\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_same_traffic_saved_another_way(read, content):
    assert read(content) == CLEAN


@pytest.mark.parametrize(
    "times",
    [
        ("0s", "1m", "2 min"),
        ("23:59", "00:00", "00:01"),
        ("11:59:00 AM", "12:00:00 PM", "12:01:00 PM"),
        ("1773478800", "1773478860", "1773478920"),
        ("1773478800000", "1773478860000", "1773478920000"),
        ("46095.375", "46095.3756944444", "46095.3763888889"),
        ("0.375", "0.375694444", "0.376388889"),
        ("2026-03-14T09:00:00Z", "2026-03-14T10:01:00+01:00", "2026-03-14T04:02:00.000-0500"),
        ("2026-03-08 01:59 EST", "2026-03-08 03:00 EDT", "2026-03-08 03:01 EDT"),
        ("2026-10-25 02:59 GMT+2", "2026-10-25 02:00 GMT+1", "2026-10-25 02:01 GMT+1"),
        ("13/03/2026 23:59", "14/03/2026 00:00", "14/03/2026 00:01"),
        ("3/13/26 11:59 PM", "3/14/26 12:00 AM", "3/14/26 12:01 AM"),
        ("01.02.2026 23:59", "02.02.2026 00:00", "02.02.2026 00:01"),
        ("01/02/2026 09:00", "01/02/2026 09:01", "01/02/2026 09:02"),
        ("Sat, 14 Mar 2026 09:00:00 GMT", "Sat, 14 Mar 2026 09:01:00 GMT", "Sat, 14 Mar 2026 09:02:00 GMT"),
        ("March 13, 2026 11:59 pm", "March 14, 2026 12:00 am", "March 14, 2026 12:01 am"),
        ("13-Mar-26 23:59", "14-Mar-26 00:00", "14-Mar-26 00:01"),
    ],
    ids=lambda times: times[0],
)
def test_times_in_many_spellings(read, times):
    rows = [f'"{time}",{rate}\n' for time, (_, rate) in zip(times, CLEAN, strict=True)]
    assert read("time,rate\n" + "".join(rows)) == CLEAN
    assert read("time,rate\n" + "".join(reversed(rows))) == CLEAN


def test_a_gap_in_counts_is_silence_and_a_rate_holds_until_the_next_row(read):
    rows = "0,600\n60,1200\n240,60\n"
    assert read(f"time,count\n{rows}") == [(60, 10), (60, 20), (120, 0), (60, 1)]
    assert read(f"time,rate\n{rows}") == [(60, 600), (180, 1200), (60, 60)]
    assert read("time,count\n0,600\n60,1000\n160,60\n") == [(160, 10), (60, 1)]


def test_a_quiet_queues_column_is_still_the_one_read(read):
    assert read(CLOUDWATCH.replace("1,75030", "1,").replace("3,30000", "3,").replace(",,600000", ",2,600")) == [
        (60, 0),
        (60, 10),
        (60, 0),
    ]


def test_a_stated_period_outranks_the_rows_spacing(read):
    assert read(CLOUDWATCH.replace("Sum 60", "Sum 10"))[:2] == [(10, 3000), (50, 0)]


def test_a_counter_that_falls_has_started_again(read):
    assert read("t,n\n0,900\n60,1500\n120,\n180,120\n", values="counter") == [(60, 10), (120, 1)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sent\n09:00:02.5\n09:00:00.9\n09:00:02.1\n", [(1, 1), (1, 0), (1, 2)]),
        ("1773478800100\n1773478800200\n", [(1, 2)]),
        ("id,at\n" + "a,2026-03-14 09:00\n" * 120 + "b,2026-03-14 09:01\n" * 60, [(60, 2), (60, 1)]),
    ],
    ids=["unsorted", "bare epochs", "whole minutes"],
)
def test_a_log_needs_only_its_times(read, content, expected):
    assert read(content, values="event") == expected


def test_series_that_start_apart_are_added_in_place(read):
    content = "queue,time,rate\na,0,1\na,60,2\nb,90,10\nb,150,20\n"
    assert read(content, columns=["a", "b"]) == [(60, 1), (30, 2), (30, 12), (30, 10), (60, 20)]


def test_rows_a_second_apart_need_no_heading(read):
    assert read("0,5\n1,5\n2,7\n") == [(2, 5), (1, 7)]


@pytest.mark.parametrize(
    ("content", "message", "option", "expected"),
    [
        ("time,messages\n0,600\n60,0\n", "line 2: 'messages' could be a rate or a count", {"values": "count"}, 10),
        ("0,600\n60,0\n", "line 1: 'column 2' could be a rate or a count", {"values": "rate"}, 600),
        (
            "t,eu rate,us rate\n0,1,2\n60,0,0\n",
            "--column .*2 or 'eu rate', 3 or 'us rate'",
            {"columns": ["US rate"]},
            2,
        ),
        ("t,rate\n01/02/26 23:59,5\n02/02/26 0:00,0\n", "line 3: '02/02/26 0:00' .*--dates", {"dates": "dmy"}, 5),
    ],
)
def test_what_could_mean_two_things_takes_an_option(read, content, message, option, expected):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **option) == [(60, expected), (60, 0)]


REFUSED = [
    ("time,rate\n0,n/a\n60,5\n120,5\n", "line 2: 'n/a' is not a number"),
    ("time,rate\nsoon,5\n60,5\n120,5\n", "line 2: 'soon' is not"),
    ("time,rate\n0,5\n60,-5\n", "line 3: '-5' is not a number of zero or more"),
    ("time,rate\n0,5\n,6\n120,5\n", "line 3: '6' has no time"),
    ('time,rate,note\n0,5,"a\nb"\n\n60,x,\n120,5,\n', "line 5: 'x' is not a number"),
    ("time,sent\n0,5 req/s\n60,6 req/m\n", "line 3: '6 req/m' is not a number .* like the others"),
    ("time,rate\n0,98%\n60,99%\n", "is not a number of messages"),
    ("time,rate\n0,3 MB/s\n60,4 MB/s\n", "is not a number of messages"),
    ("time,latency\n0,5\n1,6\n", "no column is traffic"),
    ("time,total\n0,500\n60,600\n120,900\n", "--values counter"),
    ("time,rate per user\n0,5\n60,6\n", "could be a rate or a count"),
    ("time,count\n0,1\n0,1\n1,1\n", "every value is 1.*--values event"),
    ("time,count\n0.1,2\n1.2,1\n1.25,3\n", "could be a rate.*--values event"),
    ('{"Datapoints": 3}', "this JSON is not what"),
    ('{"Label": "NumberOfMessagesSent", "Datapoints": []}', "has no rows"),
    ('{\n"Datapoints": [', "line 2: not JSON"),
    ("time,rate\n0,500\n60,10,000\n120,500\n", "line 3: '60,10,000' has 3 fields, not 2; put .* in quotes"),
    ("time;rate\n0;500\n60;1.250\n", "line 3: '1.250' could be 1.25 or 1250"),
    ("time,rate\n0,5\n60,6\n60,7\n", "line 4: '60' is there twice"),
    ("time,rate\n2026-03-14 09:00,5\n2026-02-30 09:01,5\n", "line 3: '2026-02-30 09:01' is not a date"),
    ("time,rate\n2026-03-14 09:00,5\n09:01,5\n", "line 3: '09:01' is not a date"),
    ("time,rate\n2026-03-14 09:00,5\n2062-03-14 09:01,5\n", "line 3: .* more than 500 days"),
    ("time,rate\n20260314090000,5\n20260314090100,5\n", "line 2: .* neither an epoch time"),
    ("time,rate\n00:00,5\n45:30,5\n", "line 3: '45:30' could be hours or minutes"),
    (CLOUDWATCH.replace("Sum 60", "Sum 300"), "rows are 60 s apart, but the heading gives a period of 300 s"),
    (CLOUDWATCH.replace("Sum", "Average"), "with the statistic Sum"),
    ("Label,NumberOfMessagesSent\n09:00,1\n09:01,9.5\n", "could be a rate or a count"),
    ("time,rate\n0,5\n", "two or more times"),
    ("time,rate\n0,0\n60,0\n", "must be above 0"),
    ("", "no row has both a time and a number"),
    (b"PK\x03\x04\x14\x00\x06\x00", "CSV UTF-8"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_file_is_refused_with_the_line_and_the_value(read, content, message):
    with pytest.raises(InputError, match=f"traffic.csv: .*{message}"):
        read(content)


def test_a_file_past_a_limit_is_refused(read):
    with pytest.raises(InputError, match="limit of 100MB"):
        read(b"0" * (MAX_BYTES + 1))
    with pytest.raises(InputError, match="limit of 1,000,000"):
        read("0,5\n" * (MAX_ROWS + 1))


def test_a_plans_batch_says_whether_invocations_are_messages(tmp_path):
    (tmp_path / "calls.csv").write_text("time,Invocations\n09:00,600\n09:01,60\n")
    plan, trial = (
        tmp_path / "plan.toml",
        '[[trial]]\nsize="1KB"\nduration="1s"\nprofile=[{repeat=2, steps="calls.csv"}]',
    )
    plan.write_text(f"{trial}\nbatch=1")
    assert read_plan(plan).trials[0].load.total == 1320
    plan.write_text(trial)
    with pytest.raises(InputError, match="counts invocations"):
        read_plan(plan)


def test_a_plan_replays_a_file_beside_it(tmp_path):
    (tmp_path / "traffic.csv").write_text(CLOUDWATCH)
    plan = tmp_path / "plan.toml"
    plan.write_text('[[trial]]\nsize="1KB"\nduration="1s"\nprofile=[{csv="traffic.csv", scale=0.1, column="m2"}]')
    assert read_plan(plan).trials[0].load.total == 70_503
    plan.write_text(plan.read_text().replace('"m2"', '["m1", "m2"]').replace("0.1", "1"))
    assert read_plan(plan).trials[0].load.total == 705_034


@pytest.mark.parametrize("missing", ["", "null", "NaN", "undefined"])
def test_a_column_that_is_mostly_missing_is_still_the_traffic(missing, read):
    rows = "".join(f"{second},1,{5 if second == 9 else missing}\n" for second in range(10))
    assert read(f"time,other,rate\n{rows}") == [(9, 0), (1, 5)]
