# The client's key and the authority, in each form that Kafka's clients read.
keytool="keytool -J-XX:TieredStopAtLevel=1 -noprompt"
bundle="openssl pkcs12 -export -name client -inkey client.key -in client.pem -passout pass:store-s3cr3t"

$bundle -certfile ca.pem -out keystore.p12
$bundle -legacy -out legacy.p12
$keytool -importcert -file ca.pem -storepass store-s3cr3t -storetype JKS -keystore truststore.jks
$keytool -importcert -file ca.pem -storepass store-s3cr3t -storetype PKCS12 -keystore truststore.p12
$keytool -importkeystore -srckeystore keystore.p12 -srcstorepass store-s3cr3t -srcalias client \
    -deststoretype JKS -destkeystore keystore.jks -deststorepass store-s3cr3t -destkeypass key-s3cr3t

openssl pkcs8 -topk8 -in client.key -passout pass:key-s3cr3t -out encrypted.key
openssl rsa -traditional -aes128 -in client.key -passout pass:key-s3cr3t -out traditional.key
# Java 17 reads only the older scheme.
openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in client.key -passout pass:key-s3cr3t -out encrypted-keystore.pem
cat client.pem >>encrypted-keystore.pem

printf 'store=store-s3cr3t\nlogin=admin-s3cr3t\n' >secrets.properties
