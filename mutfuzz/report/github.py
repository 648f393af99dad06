"""The little of GitHub's REST API that filing an issue takes, within its documented limits."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import httpx

from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.log import dropping

API_URL = "https://api.github.com"
_RETRIES = 4
_MOST_REDIRECTS = 5
_REPOSITORY = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)
_LONGEST_WAIT = 900.0
_WRITE_GAP, _SEARCH_GAP = 1.0, 2.0  # seconds: one write a second, thirty searches a minute
_QUERY_LIMIT = 256
_ADVICE = {
    401: "the token is wrong or has expired",
    403: "the token may not do this",
    404: "no such repository, or the token cannot see it",
    410: "issues are switched off in this repository",
    422: "GitHub refused the content",
}
_FINE_GRAINED = "github_pat_"
_FINE_GRAINED_ADVICE = (
    ". A fine-grained token needs write access to issues, and cannot have it where its owner is no member; "
    "there, use a classic token with the scope public_repo"
)


class Refused(MutfuzzError):
    """GitHub has answered, and has done nothing."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ReplyLost(MutfuzzError):
    """A write may or may not have happened."""


@dataclass(frozen=True)
class Hit:
    url: str
    title: str
    body: str


def _hit(item: dict[str, Any]) -> Hit:
    return Hit(str(item["html_url"]), str(item.get("title", "")), item.get("body") or "")


def keywords(words: Iterable[str]) -> str:
    """Plain words as a query. ONNX has operators named like those of the search."""
    return " ".join(f'"{word}"' if word.upper() in ("AND", "OR", "NOT") else word for word in dict.fromkeys(words))


class GitHub:
    def __init__(
        self, repository: str, api_url: str, say: Callable[[str], None], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        if not _REPOSITORY.fullmatch(repository):
            raise MutfuzzError(f"--repo: expected OWNER/NAME, not {repository!r}")
        self._token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise MutfuzzError("--submit needs a token in GITHUB_TOKEN or GH_TOKEN")
        try:
            base = httpx.URL(api_url)
        except httpx.InvalidURL:
            base = httpx.URL()
        is_local = base.host in ("127.0.0.1", "localhost", "::1")
        if not base.host or base.scheme not in (("http", "https") if is_local else ("https",)):
            raise MutfuzzError(
                "--api-url: expected an https:// address, so that the token does not travel in the clear"
            )
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": "mutfuzz",
        }
        self._client = httpx.Client(base_url=base, headers=headers, timeout=30, trust_env=not is_local)
        self.repository, self._say, self._sleep = repository, say, sleep
        self._last: dict[float, float] = {}
        self._has_present_name = False

    def close(self) -> None:
        self._client.close()

    def _pace(self, gap: float) -> None:
        if gap and (wait := self._last.get(gap, -gap) + gap - time.monotonic()) > 0:
            self._sleep(wait)

    def _send(self, method: str, url: str, **content: Any) -> httpx.Response:
        """Follows a moved repository, to this server alone. httpx itself would turn a write into a read on a 301."""
        response, base = self._client.request(method, url, **content), self._client.base_url
        for _ in range(_MOST_REDIRECTS):
            if response.status_code not in (301, 302, 307, 308) or not response.next_request:
                break
            moved = response.next_request.url
            if (moved.scheme, moved.netloc) != (base.scheme, base.netloc):
                raise MutfuzzError(f"{self.repository}: it has moved to {moved.host}, where the token is not sent")
            params = None if moved.query else content.get("params")
            response = self._client.request(method, moved, params=params, json=content.get("json"))
        return response

    def follow_rename(self) -> None:
        """Other requests are redirected, but the search knows a repository only by its present name."""
        if self._has_present_name:
            return
        self._has_present_name = True
        with dropping("the next request will say what is wrong", Refused, ValueError, LookupError, TypeError):
            name = self._request("GET", f"repos/{self.repository}").json()["full_name"]
            if _REPOSITORY.fullmatch(name) and name.lower() != self.repository.lower():
                self._say(f"{self.repository} is now {name}")
                self.repository = name

    def _request(self, method: str, url: str, gap: float = 0.0, **content: Any) -> httpx.Response:
        """Waits out rate limits. A read is tried again after a failure; a write never is."""
        problem = ""
        for attempt in range(_RETRIES):
            self._pace(gap)
            try:
                response = self._send(method, url, **content)
            except httpx.TransportError as error:
                problem, wait = f"no reply from GitHub ({type(error).__name__})", 2.0**attempt
                is_uncertain = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                if response.is_success:
                    return response
                problem, is_uncertain = self._problem(response), response.is_server_error
                wait = 2.0**attempt if is_uncertain else _rate_limit_wait(response, attempt)
            finally:
                self._last[gap] = time.monotonic()
            if method == "POST" and is_uncertain:
                raise ReplyLost(problem)
            if not 0 < wait <= _LONGEST_WAIT or attempt == _RETRIES - 1:
                later = f". Try again in {wait / 60:.0f} minutes" if wait > _LONGEST_WAIT else ""
                raise MutfuzzError(problem + later) if wait else Refused(problem, response.status_code)
            self._say(f"{problem}; waiting {wait:.0f} s")
            self._sleep(wait)
        raise MutfuzzError(problem)

    def _problem(self, response: httpx.Response) -> str:
        try:
            document = response.json()
            said = f"{document['message']} {document.get('errors', '')}".strip()
        except (ValueError, KeyError, TypeError):
            said = response.reason_phrase
        advice = "rate limit" if _rate_limit_wait(response, 0) else _ADVICE.get(response.status_code, "an error")
        if advice == _ADVICE[403] and self._token.startswith(_FINE_GRAINED):
            advice += _FINE_GRAINED_ADVICE
        return f"{self.repository}: {response.status_code}, {advice}: {said.replace(self._token, '***')[:300]}"

    def _pages(self, url: str, gap: float, most: int, **params: Any) -> Iterator[Any]:
        response = self._request("GET", url, gap, params={"per_page": 100, **params})
        for page in range(1, most + 1):
            try:
                yield response.json()
            except ValueError:
                raise MutfuzzError(f"{self._client.base_url}: the reply is not JSON; is this GitHub's API?") from None
            following = httpx.URL(response.links.get("next", {}).get("url", ""))
            if page == most or following.netloc != self._client.base_url.netloc:  # the token goes to no other host
                return
            response = self._request("GET", str(following), gap)

    def search(self, words: str, pages: int = 1) -> tuple[list[Hit], bool]:
        """Open and closed issues, and whether GitHub searched them all."""
        self.follow_rename()
        query = f"repo:{self.repository} is:issue {words}"[:_QUERY_LIMIT]
        try:
            found = list(self._pages("search/issues", _SEARCH_GAP, pages, q=query))
        except Refused as refusal:
            if refusal.status != 422:  # the search does not know the repository
                raise
            return [], False
        return [_hit(item) for page in found for item in page["items"]], not any(
            p.get("incomplete_results") for p in found
        )

    def newest(self, pages: int) -> Iterator[Hit]:
        """Search lags behind writes; this listing does not."""
        for page in self._pages(
            f"repos/{self.repository}/issues", 0, pages, state="all", sort="created", direction="desc"
        ):
            yield from (_hit(item) for item in page if "pull_request" not in item)

    def create(self, title: str, body: str) -> str:
        response = self._request(
            "POST", f"repos/{self.repository}/issues", _WRITE_GAP, json={"title": title, "body": body}
        )
        try:
            return str(response.json()["html_url"])
        except (ValueError, KeyError):
            raise ReplyLost("GitHub's reply was cut short") from None


def _rate_limit_wait(response: httpx.Response, attempt: int) -> float:
    """Seconds to wait; 0 if this is not a rate limit."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return 0.0
    if headers.get("retry-after", "").isdigit():
        return max(1.0, float(headers["retry-after"]))
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(1.0, float(headers["x-ratelimit-reset"]) - time.time() + 1)
    return 60.0 * 2**attempt if response.status_code == 429 or "rate limit" in response.text.lower() else 0.0
