// CUPTI's PC sampling functions.

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams* p) {
  if (getenv("GPUSIM_DENY_SAMPLING")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  return with_sampler(p, [](Sampler& sampler) { return sampler.enabled = true, CUPTI_SUCCESS; });
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams* p) {
  return with_sampler(p, [](Sampler& sampler) { return end_range(sampler), sampler = {}, CUPTI_SUCCESS; });
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* p) {
  return with_sampler(p, [&](Sampler&) { return *p->numStallReasons = kReasonCount, CUPTI_SUCCESS; });
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* p) {
  return with_sampler(p, [&](Sampler&) {
    for (size_t i = 0; i < std::min(p->numStallReasons, kReasonCount); i++) {
      p->stallReasonIndex[i] = reason_index(i);
      std::strncpy(p->stallReasons[i], kReasons[i], CUPTI_STALL_REASON_STRING_SIZE);
    }
    return CUPTI_SUCCESS;
  });
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams* p) {
  return with_sampler(p, [&](Sampler& sampler) {
    if (!sampler.enabled) return CUPTI_ERROR_INVALID_OPERATION;
    CUptiResult result = CUPTI_SUCCESS;
    for (auto& info : std::span(p->pPCSamplingConfigurationInfo, p->numAttributes))
      if ((info.attributeStatus = configure(sampler, info))) result = CUPTI_ERROR_INVALID_PARAMETER;
    return result;
  });
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams* p) {
  return with_sampler(p, [](Sampler& sampler) {
    return sampler.manual && sampler.configured ? g.windows++, sampler.started = true,
                                                               CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
  });
}

// Waits for the context's work: Triton's Proton gets its samples with no synchronise before this call.
CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams* p) {
  return with_sampler(p, [&](Sampler& sampler) {
    if (!std::exchange(sampler.started, false)) return CUPTI_ERROR_INVALID_OPERATION;
    g.syncs++;
    drain(as_context(p->ctx), 0);
    return end_range(sampler), CUPTI_SUCCESS;
  });
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* p) {
  return with_sampler(p, [&](Sampler& sampler) {
    auto* out = (CUpti_PCSamplingData*)p->pcSamplingData;
    if (!sampler.configured) return CUPTI_ERROR_INVALID_OPERATION;
    if (!usable(out)) return CUPTI_ERROR_INVALID_PARAMETER;
    if (sampler.started && !sampler.serialized) return show_samples({}, *out), CUPTI_SUCCESS;  // they come at the stop
    auto consume = [&](size_t n) { sampler.ready.erase(sampler.ready.begin(), sampler.ready.begin() + n); };
    if (out == sampler.configured) consume(std::exchange(sampler.shown, 0));  // taken to be read already
    show_samples(sampler, *out);
    consume(out->totalNumPcs);
    if (out != sampler.configured) end_range(sampler);
    return CUPTI_SUCCESS;
  });
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* p) {
  if (p->size < sizeof *p || !p->cubin || !p->cubinSize) return CUPTI_ERROR_INVALID_PARAMETER;
  return p->cubinCrc = crc(p->cubin, p->cubinSize), CUPTI_SUCCESS;
}

CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams* p) {
  if (p->size < sizeof *p || !p->cubin || !p->functionName) return CUPTI_ERROR_INVALID_PARAMETER;
  if (std::string_view((const char*)p->cubin, p->cubinSize) != cubin_of(p->functionName))
    return CUPTI_ERROR_INVALID_PARAMETER;
  bool known = p->pcOffset <= 0x20 && !getenv("GPUSIM_NO_LINE_INFO");
  p->lineNumber = known ? 9 + p->pcOffset / 0x10 : 0;
  p->dirName = known ? strdup("/src") : nullptr;
  p->fileName = known ? strdup("kernels.cu") : nullptr;
  return CUPTI_SUCCESS;
}
