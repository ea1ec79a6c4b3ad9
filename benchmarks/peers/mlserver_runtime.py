"""Our own store read, input code and ONNX file, as an MLServer runtime."""

import gc

from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput

from wherenext.scoring.service import Scoring
from wherenext.settings import Settings
from wherenext.storage.log.kafka import KafkaLog
from wherenext.storage.store.valkey import ValkeyStore
from wherenext.v1.recommender_pb2 import BatchRecommendRequest


class Recommend(MLModel):
    async def load(self):
        settings = Settings()
        scoring = Scoring(settings, ValkeyStore(settings), KafkaLog(settings))
        await scoring.catch_up()
        self._answer = scoring.handlers()["BatchRecommend"]
        gc.freeze()
        return True

    async def predict(self, payload):
        batch = BatchRecommendRequest()
        for request in payload.inputs[0].data:
            batch.requests.add().MergeFromString(request)
        lists = [each.SerializeToString() for each in (await self._answer(batch)).responses]
        output = ResponseOutput(name="lists", shape=[len(lists)], datatype="BYTES", data=lists)
        return InferenceResponse(model_name=self.name, outputs=[output])
