<account>
    <master_url>http://127.0.0.1:8080/tiny/</master_url>
    <authenticator>502b5feefd9bb380662804f8276fbbbd</authenticator>
    <project_name>Tiny Test</project_name>
<project_preferences>
</project_preferences>
</account>
