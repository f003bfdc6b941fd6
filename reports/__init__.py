"""The verdict, the Allure reports and the lab overview."""
