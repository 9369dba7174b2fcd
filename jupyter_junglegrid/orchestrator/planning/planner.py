"""Decides what would happen to a request: screening, then routing, then its setup."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from ... import wire
from ...errors import JungleGridError, ScreeningBlockedError
from ...model.job import Setup
from ...screening import Finding, Verdict, Workload, is_rocm_image, screen
from ...wire.omitting import if_known, pruned
from ..spend.billing import describe_terms
from ..state.sessions import Sessions
from .image_labels import ImageFacts, ImageInspector
from .machine_images import set_up_in_image
from .routing import RequestContext, Route, Router
from .setups import choose_setup

_MAX_FINDINGS_TOLD = 10
# Anything longer is screened on a thread, so that other jobs' output keeps flowing.
_MAX_INLINE_CHARS = 10_000


class Plan(NamedTuple):
    """Where and how a job would run, and what its user should know first."""

    route: Route
    setup: Setup
    notices: tuple[str, ...]
    findings: tuple[Finding, ...] = ()


@dataclass(eq=False, repr=False)
class Planner:
    """Makes the plan that both an estimate and a submission use."""

    _sessions: Sessions
    _router: Router

    def __post_init__(self) -> None:
        self._inspector = ImageInspector()

    async def plan(self, context: RequestContext) -> Plan:
        """Return a plan that holds until the next await, or raise the reason why there is none."""
        targets = self._router.targets_of(context)
        workload, verdict = await self._screen(context, targets)
        if not verdict.can_submit:
            raise ScreeningBlockedError(_explain_block(verdict), verdict.to_json())
        request, settings, caller = context
        route = await self._router.route(context, targets)
        machine = route.machine
        session = self._sessions.find(request, caller, machine.name) if machine else None
        if route.terms and route.terms.image:
            setup, notices = set_up_in_image(route.terms.image, request, settings, session)
        else:
            setup, notices = choose_setup(
                request,
                settings,
                session,
                is_rented=bool(route.terms),
                is_rocm_image=bool(workload and request.image and is_rocm_image(workload)),
            )
        findings = verdict.warnings[:_MAX_FINDINGS_TOLD]
        warnings = map(describe_finding, findings)
        return Plan(route, setup, (*warnings, *route.notices, *notices), findings)

    async def estimate(self, context: RequestContext) -> wire.Estimate:
        targets = self._router.targets_of(context)
        _, verdict = await self._screen(context, targets)
        request = context.request
        needs_gpu = bool(request.requires_gpu) or await self._router.is_for_amd(context, targets)
        answer: wire.Estimate = {
            "screening": verdict.to_json(),
            "classification": {
                "workload_type": request.workload_type or "batch",
                "requires_gpu": needs_gpu,
            },
            "warnings": [describe_finding(finding) for finding in verdict.warnings],
            "available": False,
            "can_submit": False,
            "explanation": "",
            "candidate_count": 0,
            "capacity_status": {
                "availability": "unavailable",
                "immediate_capacity_confirmed": False,
            },
            "routing": {"route_status": "unavailable"},
        }
        try:
            _add_route(answer, await self._router.route(context, targets))
        except JungleGridError as error:
            if error.http_status == 400:
                raise
            answer["unavailable_code"] = error.code
            answer["unavailable_reason"] = answer["explanation"] = error.message
        if not verdict.can_submit:
            reason = _explain_block(verdict)
            answer |= {"unavailable_code": ScreeningBlockedError.code, "unavailable_reason": reason}
        return pruned(answer | {"can_submit": verdict.can_submit and answer["available"]})

    async def close(self) -> None:
        await self._inspector.close()

    async def _screen(
        self, context: RequestContext, targets: list[str]
    ) -> tuple[Workload | None, Verdict]:
        request, settings, _ = context
        is_for_amd = await self._router.is_for_amd(context, targets)
        if not (is_for_amd or request.image):
            return None, Verdict()
        facts = ImageFacts(request.labels or {})
        if request.image and request.labels is None and settings.inspects_images:
            facts = await self._inspector.inspect(request.image)
        workload = Workload(
            code=request.code,
            cells=request.cell_sources,
            script=request.script.text if request.script else None,
            command=() if request.script else request.argv,
            requirements=request.requirements or (),
            environment=request.environment or {},
            image=request.image,
            labels=facts.labels,
            image_env=facts.env,
            labels_problem=facts.problem,
            framework=request.framework,
            hints=[
                hint for hint in (request.runtime, request.gpu_vendor, request.template) if hint
            ],
            assume_rocm=bool(request.assume_rocm),
        )
        if not is_for_amd:
            return workload, Verdict()
        size = len(workload.code or workload.script or "") + sum(map(len, workload.command))
        is_small = size < _MAX_INLINE_CHARS and not workload.requirements
        return workload, screen(workload) if is_small else await asyncio.to_thread(screen, workload)


def describe_finding(finding: Finding) -> str:
    line = f"Cell {finding.cell}, line" if finding.cell else "Line"
    place = f"{line} {finding.line}: " if finding.line else ""
    return f"{place}{finding.message} {finding.fix}"


def _explain_block(verdict: Verdict) -> str:
    findings = [f"  {describe_finding(finding)}" for finding in verdict.blocks[:_MAX_FINDINGS_TOLD]]
    advice = "Port it, declare ROCm compatibility with --assume-rocm, or pick an NVIDIA route."
    return "\n".join(
        ["This needs NVIDIA, so nothing was started on an AMD GPU.", *findings, advice]
    )


def _add_route(answer: wire.Estimate, route: Route) -> None:
    machine, rental = route.machine, route.terms
    device = (
        str(rental.offer.gpu_model) if rental else route.report.device if route.report else None
    )
    least, most = route.cost_range_usd
    terms = describe_terms(route.rental) if route.rental else ""
    where = machine.name if machine else route.provider.name
    routing = {
        "route_status": "routed",
        "selected_route_source": route.provider.name,
        "selected_accelerator": device,
        "selection_reason": route.reason,
    }
    answer |= {
        "available": True,
        "warnings": [*answer["warnings"], *route.notices],
        "explanation": f"It would run on {where}. {route.reason} {terms}".strip(),
        "estimated_cost_usd": {"min": least, "max": most},
        "estimated_cost_min_usd": least,
        "estimated_cost_max_usd": most,
        "estimated_hourly_rate_usd": rental.offer.price_per_hour if rental else 0.0,
        "likely_gpu_type": if_known(device),
        "selected_region": if_known(rental.offer.region if rental else None),
        "candidate_count": 1 + len(route.rental.alternatives if route.rental else ()),
        # A listed size can still be refused.
        "capacity_status": {
            "availability": "available",
            "immediate_capacity_confirmed": not route.rental,
        },
        "routing": {name: value for name, value in routing.items() if value is not None},
    }
