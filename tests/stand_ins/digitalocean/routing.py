"""Which function answers which operation of the specification."""

from dataclasses import dataclass

from tests.stand_ins.digitalocean.messages import Request, page_reply
from tests.stand_ins.digitalocean.state import Cloud, Token


class Routes(dict):
    """Functions by operation id. Each takes a Call, then the values in its path."""

    def answer(self, operation_id):
        return lambda function: self.setdefault(operation_id, function)


@dataclass
class Call:
    cloud: Cloud
    token: Token
    request: Request

    @property
    def team(self):
        return self.token.team

    @property
    def body(self):
        return self.request.body

    def page(self, key, items):
        return page_reply(self.request, key, list(items), self.cloud.max_page_size)
