<boinc>
    <config>
        <long_name>Demo Project</long_name>
        <daily_result_quota>100</daily_result_quota>
        <max_wus_in_progress>3</max_wus_in_progress>
        <max_wus_in_progress_gpu>5</max_wus_in_progress_gpu>
        <resend_lost_results>1</resend_lost_results>
        <send_result_abort>1</send_result_abort>
        <version_select_random_factor>0</version_select_random_factor>
    </config>
</boinc>
