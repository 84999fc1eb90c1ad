"""The service with a scripted model, so that it needs no key. It keeps its state in `./state`.

    uvicorn --app-dir examples/support_service scripted:app

The model obeys `refund ORDER AMOUNT` and `mail ADDRESS`, and repeats what the tool said.
"""

from pathlib import Path

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from service import create_app


def model(messages, info):
    last = messages[-1].parts[-1]
    match last.content.split() if last.part_kind == "user-prompt" else None:
        case ["refund", order, amount]:
            return ModelResponse([ToolCallPart("refund", {"order": order, "amount": amount})])
        case ["mail", *to]:
            return ModelResponse([ToolCallPart("send_email", {"to": " ".join(to), "text": "Hi"})])
    return ModelResponse([TextPart(str(last.content))])


app = create_app(FunctionModel(model), Path("state"))
