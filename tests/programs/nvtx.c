/* Annotates with each form of NVTX's marks and ranges, and uses no GPU. */

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

int main(void) {
    nvtxDomainHandle_t solver = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = "event"};
    nvtxEventAttributes_t registered = event;
    registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    registered.message.registered = nvtxDomainRegisterStringW(solver, L"registered");

    /* Each domain has a stack of its own. */
    printf("depths %d", nvtxRangePushA("narrow"));
    printf(" %d", nvtxDomainRangePushEx(solver, &registered));
    printf(" %d", nvtxRangePushW(L"w\u00efde"));
    printf(" %d", nvtxRangePop());
    printf(" %d", nvtxRangePop());
    printf(" %d\n", nvtxDomainRangePop(nvtxDomainCreateW(L"solver")));

    nvtxRangeId_t narrow = nvtxRangeStartA("narrow"), wide = nvtxRangeStartW(L"w\u00efde");
    nvtxDomainRangeEnd(solver, nvtxDomainRangeStartEx(solver, &event));
    nvtxRangeEnd(narrow);
    nvtxRangeEnd(wide);

    nvtxMarkA("narrow");
    nvtxMarkEx(&event);
    nvtxDomainMarkEx(solver, &event);
    nvtxNameCategoryA(1, "left to NVTX");
    nvtxDomainDestroy(solver);
    return nvtxRangePop() >= 0;
}
