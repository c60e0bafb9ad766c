import pytest

from orchestrator.grading.checks.numbers import contains

# The phrase: replies that have it, and replies that do not.
CASES = {
    "50": (
        ["50", "$50.00", "I paid 50.", "50, and more", "(50)", "40-50", "INV-0050", "50kg", "50,00 €", "No.50", "- 50"],
        ["500", "150", "50.5", "1,050", "0.50", ".50", "50,000", "50,5", "-50", "-$50", "\u221250", "1 050", "3f50ab"],
    ),
    "1050": (["1,050", "1,050.00", "1\u202f050", "1.050,00", "1001,1050"], ["11,050", "1,050,000", "1.050"]),
    "1,050": (["1050", "$1,050."], ["21,050"]),
    "-50": (["-50", "-$50.00", "\u221250"], ["50", "-500", "40-50"]),
    "12.50": (["12.5", "$12.50", "12,50"], ["112.50", "12.505", "12"]),
    "11": (["10,11,12", "11.03.2031", "2031-03-11"], ["111"]),
    "100000": (["1,00,000"], ["1,00,0001"]),
    "$50": (["$50.", "$50.00", "$500 or $50"], ["$500", "$50.25", "$50,000"]),
    "5 days": (["in 5 days"], ["15 days", "2.5 days"]),
    "order 10": (["order 10, done"], ["order 101"]),
    "007": (["agent 007"], ["agent 7", "10071"]),
    "Tide": (["Tides"], ["tide"]),
}


@pytest.mark.parametrize("phrase", CASES)
def test_a_number_is_found_whole_and_by_its_value(phrase):
    having, lacking = CASES[phrase]
    assert [reply for reply in [*having, *lacking] if contains(reply, phrase)] == having
