import re
from pathlib import Path

import pytest

from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser

SANITISER = Sanitiser(parse_project("sanitise: {names: list}", Path("tracegold.yaml")))


@pytest.mark.parametrize("password", ["garden", "sunshine", "Tr0ub4dor!"])
@pytest.mark.parametrize(
    "line",
    [
        "mysqldump -h db -u backup -p§ shop > dump.sql",
        "sshpass -p '§' ssh deploy@web",
        "docker login -u ci -p § registry.test",
        "rabbitmqadmin -u ops -p § list queues",
        "sqlcmd -S db -U sa -P §",
        "unzip -P § files.zip",
        "redis-cli -h cache -a § ping",
        "ldapsearch -x -D cn=admin -w § -b dc=corp",
        "keytool -list -storepass § -v",
        "wget --http-password § localhost",
        "influx --password=§ --host db",
        "openssl rsa -passin pass:§ -in key.pem",
        "curl -u admin:§ localhost/health",
        "smbclient //nas/share -U ops%§",
        "sqlplus app/§@orcl",
        "htpasswd -bc .htpasswd ops §",
        "echo § | sudo -S reboot",
        "echo 'root:§' | chpasswd",
        "MYSQL_PWD=§ mysql shop",
        "export DB_PASS=§ && make",
        "ENV ADMIN_PASSWORD §",
        "spring.datasource.password=§",
        "Server=db;Uid=sa;Pwd=§;Encrypt=yes",
        "host=db password=§ sslmode=require",
        "ALTER ROLE app WITH ENCRYPTED PASSWORD '§';",
        "INSERT INTO users (id, made, password) VALUES (1, now(), 'x'), (2, now(), '§');",
        "create user app identified by §;",
        "ALTER USER app IDENTIFIED WITH caching_sha2_password BY '§';",
        'const dbPassword = "§";',
        "connect(host='db', passwd='§')",
        "smtp.login(sender, '§')",
        "requests.get(url, auth=('admin', '§'))",
        'DriverManager.getConnection(url, "app", "§")',
        "define('DB_PASSWORD', '§');",
        'config.setPassword("§");',
        'sql.Open("mysql", "app:§@tcp(db)/shop")',
        "redis://:§@cache:6379/0",
        "curl -H 'Authorization: Bearer §' localhost",
        "db:\n  host: db\n  password: §\n",
    ],
)
def test_a_password_goes_by_where_it_stands(line, password):
    clean = SANITISER.clean(line.replace("§", password))
    assert password not in clean
    assert list(SANITISER.find_unreplaced(clean)) == []


@pytest.mark.parametrize(
    "text",
    [
        "password = getpass.getpass()",
        "user = input()\npassword = getpass('Password: ')\nprint(user)",
        'password = os.environ["DB_PASSWORD"]',
        "connect(host=host, password=password)",
        "connect(password=db_password, port=5432)",
        "const token = process.env.API_TOKEN;",
        "def login(password: str, token=None):",
        'PGPASSWORD="$DB_PASS" psql -p 5432',
        "mysql -u root -p shop",
        "mysql -u root -p$MYSQL_PWD shop",
        "docker login --password-stdin -u ci",
        "docker run -u 1000:1000 -p 8080:80 web",
        "chmod 0644 /etc/hosts",
        "mkfifo 0600 ./queue",
        "16384 MB RAM, 2560×1440, 12499 mAh, 14412 baud, 35120 feet",
        "mkdir -p build && cp -a src build",
        "--password <your password> or --token=${{ secrets.TOKEN }}",
        "https://app:${DB_PASSWORD}@db/shop",
        "the --password flag is ignored, max_tokens=4096, bypass=always",
        "set the mode to 0755, with permissions 0640",
        "is CVE-2021-44228 fixed in 2.17.1? See RFC 9110 and ISO 27001",
        "@Autowired private Repo repo;",
        "@pytest.fixture\ndef db():",
        "npm i @types/node",
        "listen on port 27017, not localhost:50051",
        "ORA-00942: no table, error TS2345, 0x80070005, ENOENT, SIGSEGV",
        "due 2031\u201103\u201104, or 04\u201303\u20132031, or 4. 3. 2031",
        "２０３１－０３－０４ １４：３０",
        "it costs 12\u202f499,50\u00a0€, CHF 12'499.50 or ₹1,24,999",
        "open 0900\u20131730, 12499\u2009km",
        "the test suite 3 times, then 2 more runs of pytest",
    ],
)
def test_harmless_technical_text_stays(text):
    assert SANITISER.clean(text) == text


@pytest.mark.parametrize(
    "marked",
    [
        "my PIN is either «3120» or «1900», I forget",
        "the pin might be «2000», or maybe «4500» at the shop",
        "call «415\u2011867\u20115309» today",
        "電話は«０３ー５５５０ー１８４７»です",
        "ring «٠٢٠ ٧٩٤٦ ٠٣٢١» today",
        "iban «GB29 NWBK 6016 1331 9268 18» is mistyped",
        "card «1556737586899851» is mistyped",
        "card «4556\u00a07375\u00a08689\u00a09855» expired",
        "card «4556\u20137375\u20138689\u20139855» expired",
        "send it to «14 Orchard Road, Little Snoring, Norfolk» by noon",
        "«14 Orchard Road\nFlat 2\nKilkenny\nIreland»\nCall when you are there",
        "from «14 Orchard Road, Leeds», «9 Mill Lane, York»",
        "it is at «Fjellstien 38, Suite 6, Tromsø». Thanks",
        "go to «14 Orchard Road», buy 3 apples",
        "«14 Orchard Road» 5 pm",
        "«14 Orchard Road, Leeds» «415-867-5309»",
        "«kamaraj nagar street vellore»",
    ],
)
def test_a_value_goes_whole_and_no_further(marked):
    found = SANITISER.mark(re.sub("[«»]", "", marked))
    assert found.originals() == re.findall("«([^»]*)»", marked)
    assert list(SANITISER.find_unreplaced(found.with_stand_ins())) == []
