"""caran-paper's weights in the graph that its equations suggest: a haversine from every visit to
every place, and a softmax over each."""

import math

import torch

from wherenext.common.geo import EARTH_RADIUS_KM
from wherenext.models.networks.layers import at_slots
from wherenext.models.recommend.caran_paper import CaranPaper
from wherenext.ranking.base import REFUSED


class PlainPaper(CaranPaper):
    def forward(self, context, choices, weights=None):
        c, d = context, self.config.width
        attention, values = self._attend(context, choices)
        points = _joined(c.own_point, choices.candidate_point)
        vectors = _joined(choices.own_vector, choices.candidate_vector)[..., :d]
        km = _haversine(at_slots(c.own_point, c.visit_slot), points)
        scores = (attention @ values @ vectors.transpose(1, 2) + self.candidate_km(km)) / math.sqrt(
            d
        )
        per_visit = torch.where(choices.allowed[:, None], scores, REFUSED).softmax(2)
        w_p = torch.where(c.visit_real, self.w_p[: c.visit_real.shape[1]], REFUSED).softmax(1)
        return (w_p[:, None] @ per_visit)[:, 0].clamp(min=1e-30).log()


def _joined(own, candidates):
    return torch.cat([own, candidates + torch.zeros_like(own[:, :1])], 1)


def _haversine(a, b):
    (north, east), (to_north, to_east) = _radians(a[:, :, None]), _radians(b[:, None])
    across = north.cos() * to_north.cos() * ((east - to_east) / 2).sin() ** 2
    return 2 * EARTH_RADIUS_KM * (((north - to_north) / 2).sin() ** 2 + across).sqrt().asin()


def _radians(points):
    x, y, z = points.float().unbind(-1)
    return (z / EARTH_RADIUS_KM).asin(), torch.atan2(y, x + 1e-9)
