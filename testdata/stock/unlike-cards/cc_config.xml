<cc_config>
  <options>
    <!-- both cards -->
    <use_all_gpus>1</use_all_gpus>
  </options>
</cc_config>
