"""The admin's report of visitors' searches and clicks."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from motifs import access
from motifs.shop import analytics
from motifs.web.parameters import get_int

_PERIOD_DAYS = (7, 30, analytics.RETENTION_DAYS)
_DEFAULT_PERIOD_DAYS = 30


@require_safe
def show_analytics(request: HttpRequest) -> HttpResponse:
    requested_days = get_int(request.GET, "days")
    period = requested_days if requested_days and requested_days in _PERIOD_DAYS else _DEFAULT_PERIOD_DAYS
    report = analytics.build_report(access.get_admin_viewer(request), period)
    context = {
        "report": report,
        "period": period,
        "periods": _PERIOD_DAYS,
        "first_day": min(report.days),
        "max_count": max(count for counts in report.days.values() for count in counts.values()),
    }
    return render(request, "shop/analytics.html", context)
