"""Put an exported classifier behind a small web app.

    pip install -r router/requirements.txt fastapi uvicorn
    MODEL=router PYTHONPATH=router uvicorn serve:app

The folder is one that hypclf.export_onnx wrote. Neither hypclf nor torch is needed.
"""

import os

from fastapi import FastAPI
from pydantic import BaseModel, Field
from serving import OnnxClassifier  # the copy in the folder

classifier = OnnxClassifier(os.environ["MODEL"])
app = FastAPI()


class Request(BaseModel):
    texts: list[str] = Field(min_length=1, max_length=1000)


# FastAPI runs a plain function in a pool of threads, which can share the classifier.
@app.post("/predict")
def predict(request: Request) -> dict[str, list]:
    return {"labels": classifier.predict(request.texts).tolist()}


@app.post("/suggest")
def suggest(request: Request) -> dict[str, list]:
    """Give each text's likeliest labels, with their titles and nearest examples."""
    return {"suggestions": classifier.suggest(request.texts, k=3)}
