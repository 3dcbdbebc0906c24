"""A seed gives the numbers that it gives in upstream Attest."""

from attestd.pcg import Pcg


def test_seed_0_starts_with_the_published_integer():
    assert Pcg(0).next_integer() == 4107282207882862730


def test_seed_7_starts_with_the_published_fractions():
    generator = Pcg(7, stream=0)
    assert [round(generator.next_fraction(), 6) for _ in range(3)] == [0.994927, 0.822496, 0.025701]
