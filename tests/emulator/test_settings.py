import pytest

from emulator.settings import Settings, parse_settings
from experiment.errors import InputError


def test_values_are_read_as_people_type_them_and_the_last_one_holds():
    pairs = ["slots=1", "slots=3", "bandwidth=512 kb", " Overhead = 5ms", "pollers-offset=-1", "polls=2.125"]
    assert parse_settings(pairs) == Settings(slots=3, bandwidth=524_288, overhead=0.005, pollers_offset=-1, polls=2.125)


@pytest.mark.parametrize(
    ("pair", "complaint"),
    [
        ("slots", "write KEY=VALUE"),
        ("slot=3", "did you mean slots"),
        ("slots=0", "slots: must be from 1 to 1,000"),
        ("slots=1.5", "not a whole number"),
        ("error_rate=2", "must be from 0 to 1"),
        ("error_rate=nan", "not a number"),
        ("error_rate=often", "not a number"),
        ("overhead=20", "not a duration"),
        ("bandwidth=", "not a size"),
        ("idle_poll=0s", "must be from 0.1 to 900 seconds"),
        ("cold_start=1h", "must be from 0 to 900 seconds"),
        ("scale_down=-1", "scale_down"),
        ("default_ramp=fast", "default_ramp"),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix(pair, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_settings([pair])


def test_disorder_is_a_duration_or_random():
    assert [parse_settings([f"disorder={text}"]).disorder for text in ("2m", "Random")] == [120, float("inf")]
